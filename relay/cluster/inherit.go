package cluster

import (
	"context"
	"time"

	"github.com/tickrelay/tickrelay/relay/internal/clusterlink"
)

// restartTime is how long the names of saved rooms wait for their node. By default their clients give up then.
const restartTime = 30 * time.Second

// departure says where a room has gone. Its claim stays until the keys are taken over, so that they are never free.
type departure struct {
	lease string
	to    *clusterlink.Node // nil for this node's next start
}

// present reports whether there is a claim, and its room is still on this node.
func (c *claim) present() bool { return c != nil && c.departure.Load() == nil }

// depart reports false if the room has closed or left already.
func (c *claim) depart(d *departure) bool {
	c.node.mu.Lock()
	defer c.node.mu.Unlock()
	return c.node.claims[c.name.key] == c && c.departure.CompareAndSwap(nil, d)
}

// registerRestored may replace the claim of a room that has left, and now comes back. If a room that is here
// has either key, the claim stays unregistered, and is never held.
func (n *node) registerRestored(c *claim) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if !n.claims[c.name.key].present() && !n.claims[c.code.key].present() {
		n.claims[c.name.key], n.claims[c.code.key] = c, c
	}
}

// inherits reports whether the record is this very room's, written by the process that the room came from.
func (c *claim) inherits(r *record) bool {
	switch {
	case r.Instance != c.instance:
		return false
	case c.formerNode != "":
		return nodeOf(r.Lease) == c.formerNode
	}
	former := c.node.view.Load().status(r.Lease)
	return former != nil && former.Address == c.node.config.Advertise
}

// takeOver makes the first attempt at the keys of a room that has moved here, and leaves any others to keepClaims.
func (c *claim) takeOver() {
	defer close(c.tried)
	defer c.granted.Store(true)
	_, _ = c.node.call(c.node.life, func(ctx context.Context, l *lease) (*clusterlink.Node, error) { // Held tells how it went
		return c.acquire(ctx, l, c.describe())
	})
}

func (n *node) Reclaim(describe func() clusterlink.Room) clusterlink.Claim {
	c := n.newClaim(describe(), describe)
	c.granted.Store(true)
	n.registerRestored(c)
	n.unclaimed.raise()
	return c
}

func (n *node) KeepForRestart(code string) {
	if c := n.claimOf(codeKey(code)); c != nil {
		c.depart(new(departure))
	}
}

// departures reports whether any room has left whose keys still wait for another node, or for a restart.
func (n *node) departures() (moved, saved bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, c := range n.claims {
		if d := c.departure.Load(); d != nil {
			moved = moved || d.to != nil
			saved = saved || d.to == nil
		}
	}
	return moved, saved
}

// leave ends the lease, unless its claims must outlive the process.
func (n *node) leave(ctx context.Context, l *lease) error {
	defer l.end()
	moved, saved := n.departures()
	if !moved && !saved {
		l.end()
		return n.store.remove(ctx, leaseKey(l.id), 0)
	}
	n.sweep(ctx)
	if !saved {
		return nil
	}
	return untilSettled(ctx, func() error {
		current, err := n.store.read(ctx, leaseKey(l.id))
		if err != nil || current.Node == nil {
			return err
		}
		current.Node.Draining = true
		current.Node.Guesses = nil
		_, err = n.store.write(ctx, leaseKey(l.id), current, current.revision, max(restartTime, n.config.Lease))
		return err
	})
}
