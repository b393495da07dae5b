package cluster

import (
	"context"
	"maps"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay/internal/clusterlink"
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

func (n *node) Match(game string, fits func(*clusterlink.Room) bool) *clusterlink.Node {
	v := n.view.Load()
	v.mu.RLock()
	defer v.mu.RUnlock()
	var best *entry
	nodes, most := n.others(v), -1
	for _, e := range v.games[game] {
		members := e.Room.Info.Members + int(e.promised.Load())
		if members <= most || members >= e.Room.Info.Capacity {
			continue
		}
		if p := nodes[e.Lease]; p != nil && !p.Node.Draining && !p.Node.Full && fits(e.Room) {
			best, most = e, members
		}
	}
	if best == nil {
		return nil
	}
	best.promised.Add(1)
	return nodes[best.Lease].Node.destination()
}

func (n *node) Visit(game, cursor string, visit func(*clusterlink.Room) bool) error {
	if !n.lease.Load().valid() {
		return errUnreachable
	}
	v := n.view.Load()
	v.mu.RLock()
	defer v.mu.RUnlock()
	nodes := n.others(v)
	start, _ := v.search(game, cursor+"\x00")
	for _, e := range v.games[game][start:] {
		if nodes[e.Lease] != nil && !visit(e.Room) {
			break
		}
	}
	return nil
}
