package cluster

import (
	"context"
	"maps"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay/internal/clusterlink"
	"github.com/tickrelay/tickrelay/relay/internal/directory/index"
)

var errSettling = codec.TryAgain.With("the cluster's directory is being rebuilt")

// elsewhere returns the other node for which the record is a claim that still counts.
func (n *node) elsewhere(ctx context.Context, r *record) (*clusterlink.Node, error) {
	if !r.claimed() || n.owns(r.Lease) {
		return nil, nil
	}
	holder, err := n.holderOf(ctx, r.Lease)
	if holder == nil || err != nil {
		return nil, err
	}
	return holder.destination(), nil
}

func (n *node) find(ctx context.Context, key, game string) (*clusterlink.Node, error) {
	return n.call(ctx, func(ctx context.Context, l *lease) (*clusterlink.Node, error) {
		r, err := n.store.read(ctx, key)
		if err != nil {
			return nil, err
		}
		var other *clusterlink.Node
		if r.Game == game {
			other, err = n.elsewhere(ctx, &r)
		}
		if other == nil && err == nil && l.settling() {
			err = errSettling // its node may be about to claim it again
		}
		return other, err
	})
}

func (n *node) FindName(ctx context.Context, game, name string) (*clusterlink.Node, error) {
	return n.find(ctx, nameKey(game, name), "") // the key says which game, so the record does not
}

func (n *node) FindCode(ctx context.Context, game, code string) (*clusterlink.Node, error) {
	return n.find(ctx, codeKey(code), game)
}

// others returns the other nodes that clients may be sent to. The caller holds the view's lock.
func (n *node) others(v *view) map[string]*peer {
	nodes := v.responsive(n.config.Lease / 2)
	maps.DeleteFunc(nodes, func(id string, _ *peer) bool { return n.owns(id) })
	return nodes
}

func (n *node) Match(query index.Query, capacity int) *clusterlink.Node {
	v := n.view.Load()
	v.mu.Lock()
	defer v.mu.Unlock()
	nodes := n.others(v)
	maps.DeleteFunc(nodes, func(_ string, p *peer) bool { return p.Node.Draining || p.Node.Full })
	query.NotHeldBy = v.leasesBesides(nodes)
	best, found := v.rooms.Match(query, capacity, func(*entry) bool { return true })
	if !found {
		return nil
	}
	best.promised++
	v.putRoom(best)
	return nodes[best.Lease].Node.destination()
}

func (n *node) Visit(query index.Query, cursor string, visit func(*clusterlink.Room) bool) error {
	if !n.lease.Load().valid() {
		return errUnreachable
	}
	v := n.view.Load()
	v.mu.RLock()
	defer v.mu.RUnlock()
	query.NotHeldBy = v.leasesBesides(n.others(v))
	for e := range v.rooms.List(query, cursor) {
		if !visit(e.Room) {
			break
		}
	}
	return nil
}
