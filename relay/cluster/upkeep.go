package cluster

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tickrelay/tickrelay/relay/internal/clusterlink"
)

const (
	// parallelWrites lets a node claim thousands of rooms again within a lease.
	parallelWrites = 32
	// maxOrphans bounds the keys of ended leases that one beat deletes.
	maxOrphans = 2048
	// sweepSpacing lets rooms that close together share a sweep.
	sweepSpacing = 10 * time.Millisecond
)

// keepClaims brings the bucket into line with the relay's rooms.
func (n *node) keepClaims(ctx context.Context) {
	var sweeping sync.WaitGroup
	defer sweeping.Wait()
	sweeping.Go(func() {
		for {
			select {
			case <-n.untidy:
				n.sweep(ctx)
				time.Sleep(sweepSpacing)
			case <-ctx.Done():
				return
			}
		}
	})
	ticker := time.NewTicker(n.beat())
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			n.refreshAll(ctx)
			n.untidy.raise()
			n.removeOrphans(ctx)
		case <-n.unclaimed:
			n.refreshAll(ctx)
		case <-ctx.Done():
			return
		}
	}
}

// inParallel makes a call to NATS for each item, until the first fails. The next beat makes up for the rest.
func inParallel[T any](ctx context.Context, n *node, items []T, call func(context.Context, T) error) {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelWrites)
	for _, item := range items {
		if ctx.Err() != nil || !n.lease.Load().valid() {
			break
		}
		group.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, callTimeout)
			defer cancel()
			return call(ctx, item)
		})
	}
	if err := group.Wait(); err != nil {
		n.log.Debug().Err(err).Msg("the directory's upkeep failed")
	}
}

func (n *node) refreshAll(ctx context.Context) {
	var claims []*claim
	n.mu.Lock()
	for key, c := range n.claims {
		if key == c.name.key && c.granted.Load() && c.present() {
			claims = append(claims, c)
		}
	}
	n.mu.Unlock()
	l, v := n.lease.Load(), n.view.Load()
	claims = slices.DeleteFunc(claims, func(c *claim) bool {
		return c.intact(l, v) && reflect.DeepEqual(listing(c.describe()), c.name.written.Room)
	})
	inParallel(ctx, n, claims, func(ctx context.Context, c *claim) error { return c.refresh(ctx, l, v) })
}

// intact reports whether both keys were written under the lease, and the view does not say that NATS lost either.
func (c *claim) intact(l *lease, v *view) bool {
	v.mu.RLock()
	defer v.mu.RUnlock()
	lost := func(k *claimedKey) bool {
		e := v.entries[k.key]
		return v.revision >= k.written.revision && (e == nil || e.Lease != l.id || e.Reserved)
	}
	return c.lease.Load() == l && !lost(&c.name) && !lost(&c.code)
}

// refresh publishes the room's listing, and claims its keys again if need be.
func (c *claim) refresh(ctx context.Context, l *lease, v *view) error {
	room := c.describe()
	if c.intact(l, v) {
		err := c.write(ctx, &c.name, record{Lease: l.id, Room: listing(room)}, c.name.written.revision)
		if !errors.Is(err, errConflict) {
			return err
		}
	}
	// A room that was displaced waits for the other to end, and writes nothing meanwhile.
	current, err := c.node.store.read(ctx, c.name.key)
	if err != nil {
		return err
	}
	holder, err := c.rival(ctx, &current)
	if holder == nil && err == nil {
		holder, err = c.acquire(ctx, l, room)
	}
	switch {
	case !c.present(): // it has moved meanwhile
	case holder != nil || errors.Is(err, errNodeSilent) || errors.Is(err, clusterlink.ErrCodeTaken):
		if c.lease.Store(nil); !c.displaced {
			c.node.log.Warn().Str("game", room.Game).Str("room", room.Info.Name).Msg("another node has taken the room's name: its game goes on, but it admits nobody")
		}
		c.displaced = true
	case err == nil:
		c.displaced = false
	case !errors.Is(err, errReleased):
		return err
	}
	return nil
}

// staleKey is a key to delete, unless it has been written again.
type staleKey struct {
	key      string
	revision uint64
}

func (n *node) removeAll(ctx context.Context, keys []staleKey) {
	inParallel(ctx, n, keys, func(ctx context.Context, k staleKey) error {
		if err := n.store.remove(ctx, k.key, k.revision); !errors.Is(err, errConflict) {
			return err
		}
		return nil
	})
}

// claimsUnder returns the keys that a lease has claimed. Its reservations expire by themselves.
func (v *view) claimsUnder(leaseID string) (keys []staleKey) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	if h := v.holdings[leaseID]; h != nil {
		for key, e := range h.entries {
			if e.claimed() {
				keys = append(keys, staleKey{key, e.revision})
			}
		}
	}
	return keys
}

// sweep deletes the keys of rooms that have closed, and of claims that took effect after they were given up.
func (n *node) sweep(ctx context.Context) {
	keys := n.view.Load().claimsUnder(n.lease.Load().id)
	n.removeAll(ctx, slices.DeleteFunc(keys, func(k staleKey) bool { return n.claimOf(k.key) != nil }))
}

// removeOrphans deletes the keys of leases that are over. They are void already, so this only saves space,
// and the node whose lease sorts first does it for all.
func (n *node) removeOrphans(ctx context.Context) {
	l, v := n.lease.Load(), n.view.Load()
	if !l.valid() || l.settling() {
		return
	}
	for _, id := range v.orphanedLeases(l.id) {
		asking, cancel := context.WithTimeout(ctx, callTimeout)
		holder, err := n.holderOf(asking, id)
		cancel()
		if keys := v.claimsUnder(id); holder == nil && err == nil && len(keys) > 0 {
			n.removeAll(ctx, keys[:min(len(keys), maxOrphans)])
			return
		}
	}
}

// orphanedLeases returns the leases that have keys and no node, or none if a node sorts before the caller's.
func (v *view) orphanedLeases(caller string) (ids []string) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	for id, p := range v.peers {
		if p.Node != nil && id < caller {
			return nil
		}
	}
	for id := range v.holdings {
		if p := v.peers[id]; p == nil || p.Node == nil {
			ids = append(ids, id)
		}
	}
	return ids
}
