package cluster

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay/internal/clusterlink"
	"github.com/tickrelay/tickrelay/relay/internal/seam"
)

const (
	// typicalRoom is the least that a room counts for, in members: a new one is about to fill.
	typicalRoom = 8
	// reservationTTL covers a redirect and a handshake on a poor link.
	reservationTTL = 3 * time.Second
	// matchSlack is by how many rooms a node may lead the lightest, and still gather a kind of quick match.
	matchSlack = 2
)

var errNoNode = codec.TryAgain.With("no node of the cluster takes new rooms now")

// candidate is a node that takes new rooms.
type candidate struct {
	lease string
	peer  *peer
	seats int
}

// candidate weighs a node. The caller holds the lock.
func (v *view) candidate(leaseID string, p *peer) *candidate {
	c := &candidate{leaseID, p, p.Node.Crowd + int(p.sent.Load())*typicalRoom}
	if h := v.holdings[leaseID]; h != nil {
		c.seats += h.rooms * typicalRoom
	}
	return c
}

// weight is the share of the node's sessions that would be in use with that many more rooms.
func (c *candidate) weight(rooms int) float64 {
	weight := float64(c.seats+rooms*typicalRoom) / float64(max(c.peer.Node.MaxSessions, 1))
	if c.peer.Node.Full {
		weight += 1e6 // the last resort
	}
	return weight
}

func (n *node) takesRooms(l *lease) bool {
	return !n.server.Draining() && !l.settling() && !seam.Of(n.server).Overload.Active()
}

// candidates returns the lightest node that takes new rooms, and the one with the given lease if that does.
func (n *node) candidates(l *lease, leaseID string) (lightest, named *candidate) {
	v := n.view.Load()
	v.mu.RLock()
	defer v.mu.RUnlock()
	nodes := n.others(v)
	if own := v.peers[l.id]; own != nil && own.Node != nil && n.takesRooms(l) {
		nodes[l.id] = own
	}
	ties := 0
	for id, p := range nodes {
		if id != l.id && !p.Node.takesRooms() {
			continue
		}
		c := v.candidate(id, p)
		if id == leaseID {
			named = c
		}
		if lightest == nil || c.weight(1) < lightest.weight(1) {
			lightest, ties = c, 1
		} else if c.weight(1) == lightest.weight(1) {
			if ties++; rand.IntN(ties) == 0 { // or every node would choose the same one
				lightest = c
			}
		}
	}
	return lightest, named
}

func (c *candidate) destination(l *lease) *clusterlink.Node {
	if c.lease == l.id {
		return nil
	}
	return c.peer.Node.destination()
}

func (n *node) Place(ctx context.Context, room clusterlink.Placement) (*clusterlink.Node, error) {
	return n.call(ctx, func(ctx context.Context, l *lease) (chosen *clusterlink.Node, err error) {
		switch {
		case room.Placed && n.takesRooms(l):
			return nil, nil
		case !n.store.conn.IsConnected():
			return nil, errUnreachable
		case room.Name == "" && room.Match == "":
			lightest, _ := n.candidates(l, "")
			if lightest == nil {
				return nil, errNoNode
			}
			lightest.peer.sent.Add(1)
			return lightest.destination(l), nil
		}
		err = untilSettled(ctx, func() (err error) {
			chosen, err = n.reserve(ctx, l, room)
			return err
		})
		return chosen, err
	})
}

// reserve writes down where the room is to be created, unless that is decided, so that all who race for it meet there.
func (n *node) reserve(ctx context.Context, l *lease, room clusterlink.Placement) (*clusterlink.Node, error) {
	key := nameKey(room.Game, room.Name)
	if room.Match != "" {
		key = matchKey(room.Game, room.Match)
	}
	current, err := n.store.read(ctx, key)
	if err != nil {
		return nil, err
	}
	if other, err := n.elsewhere(ctx, &current); other != nil || err != nil || n.claimOf(key) != nil {
		return other, err
	}
	if lightest, named := n.candidates(l, current.Lease); current.Reserved && named != nil &&
		(room.Match == "" || named.weight(0) <= lightest.weight(matchSlack)) {
		return named.destination(l), nil
	}
	// One at a time, so that each choice counts the rooms before it, however many arrive at once.
	select {
	case n.placing <- struct{}{}:
		defer func() { <-n.placing }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	v := n.view.Load()
	if e := v.entry(key); e != nil && e.revision > current.revision && e.Reserved {
		if _, named := n.candidates(l, e.Lease); named != nil { // decided while this one waited
			return named.destination(l), nil
		}
	}
	lightest, _ := n.candidates(l, "")
	if lightest == nil {
		return nil, errNoNode
	}
	reservation := record{Lease: lightest.lease, Reserved: true}
	if reservation.revision, err = n.store.write(ctx, key, reservation, current.revision, reservationTTL); err != nil {
		return nil, err
	}
	v.apply(key, reservation, false, false)
	return lightest.destination(l), nil
}
