package cluster

import (
	"cmp"
	"context"
	"errors"
	"maps"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay/internal/clusterlink"
	"github.com/tickrelay/tickrelay/relay/internal/directory/index"
)

var (
	errSettling   = codec.TryAgain.With("the cluster's directory is being rebuilt")
	errRestarting = codec.TryAgain.With("the room's node is restarting")
)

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

// locate returns the key's record, and the other node that it leads to.
func (n *node) locate(ctx context.Context, key string, wanted func(*record) bool) (r record, other *clusterlink.Node, err error) {
	for {
		before := r.revision
		if r, err = n.store.read(ctx, key); err != nil || !wanted(&r) || r.revision == before {
			return r, nil, err
		}
		if other, err = n.elsewhere(ctx, &r); other != nil || err != nil || !r.claimed() || n.owns(r.Lease) {
			return r, other, err
		}
		// Its node has left, and may have moved the room since the read.
	}
}

func (n *node) find(ctx context.Context, key, game string) (*clusterlink.Node, error) {
	return n.call(ctx, func(ctx context.Context, l *lease) (*clusterlink.Node, error) {
		before := n.claimOf(key)
		r, other, err := n.locate(ctx, key, func(r *record) bool { return r.Game == game })
		switch c := cmp.Or(n.claimOf(key), before); {
		case other != nil || err != nil:
			return other, err
		case c != nil && r.Game == game && (c.formerNode != "" || !c.present()):
			return nil, errMoving // it has come or gone since the relay looked
		case l.settling():
			return nil, errSettling // its node may be about to claim it again
		}
		return nil, nil
	})
}

func (n *node) FindPass(ctx context.Context, code, instance, proof string) (*clusterlink.Node, error) {
	switch c, err := n.admit(ctx, code, instance, proof); {
	case err != nil && !errors.Is(err, codec.RoomNotFound):
		return nil, err
	case err != nil || c.present():
		return nil, nil
	case c != nil && c.departure.Load().to == nil:
		return nil, errRestarting
	case c != nil:
		return c.departure.Load().to, nil
	}
	return n.call(ctx, func(ctx context.Context, l *lease) (*clusterlink.Node, error) {
		expected := n.arrivals.inState(accepted, code, instance) != nil
		r, other, err := n.locate(ctx, codeKey(code), func(r *record) bool { return r.Instance == instance })
		switch {
		case other != nil || err != nil:
			return other, err
		case expected || r.Instance == instance && r.Lease == l.id:
			return nil, errMoving // another member may yet show the proof, or the record is about to change
		case l.settling():
			return nil, errSettling
		}
		return nil, nil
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
