package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tickrelay/tickrelay/codec"
)

var errNodeSilent = codec.TryAgain.With("the room's node has gone silent; its name is free in a few seconds if it stays so")

// lease is one unbroken life of a node's key. Once it is over it never returns, and its claims are void.
type lease struct {
	id       string
	until    atomic.Pointer[time.Time]
	settled  time.Time // when it may begin to claim new rooms
	revision uint64    // belongs to keepLease
}

func (l *lease) valid() bool {
	until := l.until.Load()
	return until != nil && time.Now().Before(*until)
}

func (l *lease) settling() bool { return time.Now().Before(l.settled) }

func (l *lease) end() { l.until.Store(nil) }

// nodeOf returns the ID of the process that a lease belongs to.
func nodeOf(leaseID string) string { return leaseID[:min(len(leaseID), nodeIDLength)] }

// owns reports whether the lease is this node's, now or formerly.
func (n *node) owns(leaseID string) bool { return strings.HasPrefix(leaseID, n.id) }

func (n *node) beginLease(ctx context.Context, settle time.Duration) error {
	l := &lease{id: n.id + rand.Text()[:6], settled: time.Now().Add(settle)}
	if err := n.renew(ctx, l); err != nil {
		return err
	}
	n.lease.Store(l)
	return nil
}

func (n *node) renew(ctx context.Context, l *lease) error {
	// Counted from before NATS can have seen the write, and cut short for clocks that run at different rates.
	until := time.Now().Add(n.config.Lease * 9 / 10)
	revision, err := n.store.write(ctx, leaseKey(l.id), record{Node: &status{
		Address: n.config.Advertise, Key: n.server.PublicKey(), WebSocket: n.config.WebSocket, MoveKey: n.moveKey.PublicKey().Bytes(),
		Draining: n.server.Draining(), Settling: l.settling(), Load: n.relay.Load(typicalRoom), Guesses: n.relay.TakeGuesses(),
	}}, l.revision, n.config.Lease)
	if err == nil {
		l.revision = revision
		l.until.Store(&until)
	}
	return err
}

func (n *node) keepLease(ctx context.Context) {
	ticker := time.NewTicker(n.beat())
	defer ticker.Stop()
	for lapsed := false; ; {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		err := n.heartbeat(ctx)
		switch valid := n.lease.Load().valid(); {
		case !valid && !lapsed:
			lapsed = true
			n.log.Error().Err(err).Msg("cut off from the cluster: games go on, but nobody is admitted")
		case valid && lapsed:
			lapsed = false
			n.log.Info().Msg("back in the cluster")
		}
	}
}

func (n *node) heartbeat(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, max(2*n.beat(), time.Second))
	defer cancel()
	l := n.lease.Load()
	err := untilSettled(ctx, func() error {
		err := n.renew(ctx, l)
		if !errors.Is(err, errConflict) {
			return err
		}
		current, err := n.store.read(ctx, leaseKey(l.id))
		switch {
		case err != nil:
			return err
		case current.Node != nil: // a renewal took effect, and its answer was lost
			l.revision = current.revision
			return errConflict
		}
		l.end()
		// If NATS was down or lost its data, every other node is in the same state. Waiting out one
		// lease lets them claim their rooms again, or stop admitting, before anyone takes a name anew.
		if err = n.beginLease(ctx, n.config.Lease); err == nil {
			n.log.Warn().Msg("the lease had ended; claiming the rooms again")
			n.rewatch.raise()
		}
		return err
	})
	if errors.Is(err, jetstream.ErrNoStreamResponse) {
		_, missing := n.store.ensureBucket(ctx)
		return errors.Join(err, missing)
	}
	return err
}

// holderOf returns the node whose lease this is, or nil if the lease is over for certain.
func (n *node) holderOf(ctx context.Context, leaseID string) (holder *status, err error) {
	if holder, known, err := n.view.Load().holder(leaseID, n.config.Lease/2); known {
		return holder, err
	}
	// That a key seems absent proves nothing. Creating it does, and makes its node's next renewal fail.
	err = untilSettled(ctx, func() error {
		current, err := n.store.read(ctx, leaseKey(leaseID))
		if holder = current.Node; err == nil && current.revision == 0 {
			_, err = n.store.write(ctx, leaseKey(leaseID), record{}, 0, n.config.Lease)
		}
		return err
	})
	return holder, err
}
