package cluster

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay/internal/clusterlink"
)

var errReleased = errors.New("the room has closed")

// claim is a room's two keys.
type claim struct {
	node       *node
	describe   func() clusterlink.Room
	granted    atomic.Bool           // from then on the rest belongs to keepClaims
	lease      atomic.Pointer[lease] // under which both keys were written; nil while another node has either
	name, code claimedKey
	displaced  bool

	instance   string
	formerNode string        // the ID of the node that the room has moved from, if any
	tried      chan struct{} // for such a room; closed when the first attempt at its keys has ended
	moving     atomic.Bool   // during an attempt to move the room away
	departure  atomic.Pointer[departure]
}

func (n *node) newClaim(room clusterlink.Room, describe func() clusterlink.Room) *claim {
	c := &claim{node: n, describe: describe, instance: room.Info.Instance}
	c.name.key, c.code.key = nameKey(room.Game, room.Info.Name), codeKey(room.Info.Code)
	return c
}

type claimedKey struct {
	key     string
	written record
}

func (c *claim) Held() bool {
	l := c.lease.Load()
	return l != nil && l.valid()
}

// Release does nothing for a room that has gone elsewhere: its keys wait to be taken over.
func (c *claim) Release() {
	if c.present() {
		c.forget()
	}
}

// forget leaves the keys to [node.sweep], which deletes any of this node's that no claim accounts for.
func (c *claim) forget() {
	n := c.node
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, key := range []string{c.name.key, c.code.key} {
		if n.claims[key] == c {
			delete(n.claims, key)
			n.untidy.raise()
		}
	}
}

func (n *node) claimOf(key string) *claim {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.claims[key]
}

func (n *node) register(c *claim) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	switch {
	case n.claims[c.name.key] != nil:
		return codec.TryAgain.With("a room of this name is being created")
	case n.claims[c.code.key] != nil:
		return clusterlink.ErrCodeTaken
	}
	n.claims[c.name.key], n.claims[c.code.key] = c, c
	return nil
}

func (n *node) Claim(ctx context.Context, room clusterlink.Room, describe func() clusterlink.Room) (clusterlink.Claim, *clusterlink.Node, error) {
	c := n.newClaim(room, describe)
	holder, err := n.call(ctx, func(ctx context.Context, l *lease) (*clusterlink.Node, error) {
		if l.settling() {
			return nil, errSettling
		}
		if err := n.register(c); err != nil {
			return nil, err
		}
		return c.acquire(ctx, l, room)
	})
	if holder != nil || err != nil {
		c.Release()
		return nil, holder, err
	}
	c.granted.Store(true)
	return c, nil, nil
}

// listing returns what other nodes may know of a room.
func listing(room clusterlink.Room) *clusterlink.Room {
	if room.Info.Hidden {
		return nil
	}
	room.Info.Code = ""
	return &room
}

// acquire writes both keys under the lease, or returns the node that has the name.
func (c *claim) acquire(ctx context.Context, l *lease, room clusterlink.Room) (*clusterlink.Node, error) {
	// The name goes last: once it is written, clients are sent here.
	holder, err := c.take(ctx, &c.code, record{Lease: l.id, Game: room.Game})
	if holder != nil {
		return nil, clusterlink.ErrCodeTaken
	}
	if err == nil {
		holder, err = c.take(ctx, &c.name, record{Lease: l.id, Room: listing(room)})
	}
	if holder == nil && err == nil {
		c.lease.Store(l)
	}
	return holder, err
}

func (c *claim) take(ctx context.Context, k *claimedKey, r record) (holder *clusterlink.Node, err error) {
	n := c.node
	err = untilSettled(ctx, func() error {
		current, err := n.store.read(ctx, k.key)
		if err != nil {
			return err
		}
		if holder, err = c.rival(ctx, &current); holder != nil || err != nil {
			return err
		}
		// Checked after the read, so that the revision cannot be that of a later room, or of this one's next node.
		if n.claimOf(k.key) != c || !c.present() {
			return errReleased
		}
		return c.write(ctx, k, r, current.revision)
	})
	return holder, err
}

// rival returns the other node that has a better right to the key of this record.
func (c *claim) rival(ctx context.Context, r *record) (*clusterlink.Node, error) {
	if c.inherits(r) {
		return nil, nil
	}
	return c.node.elsewhere(ctx, r)
}

func (c *claim) write(ctx context.Context, k *claimedKey, r record, revision uint64) (err error) {
	r.Instance = c.instance
	if r.revision, err = c.node.store.write(ctx, k.key, r, revision, 0); err == nil {
		k.written = r
		c.node.view.Load().apply(k.key, r, false, false)
	}
	return err
}
