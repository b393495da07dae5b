package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tickrelay/tickrelay/codec"
)

// RejoinConfig says where a [Rejoiner] plays.
type RejoinConfig struct {
	Address string // of a cluster's nodes, separated by commas, as for [Connect]
	Client  Config
	Join    JoinRequest

	// Silence is how long the relay may say nothing before it counts as dead; 5 s. It speaks once a second.
	Silence time.Duration
	// GiveUp is how long joining is retried, each time; 1 min.
	GiveUp time.Duration
}

// Rejoiner is a client with [Config.AutoRejoin] that also retries its first join, and writes its own state
// again after each return. It reclaims its seat where it can. When the room's relay has died or shut down, it
// joins the room of the same name through another node, creating it with the options and properties that it
// last saw; member IDs and the room's code are then new. Messages that were under way are lost.
// Its methods are safe for concurrent use.
type Rejoiner struct {
	client     *Client
	toldClosed atomic.Bool

	// The client's lock guards the rest.
	entered   bool
	state     map[uint32]keptValue
	deletions map[uint32]*Call // that a reclaimed seat may not have had: one for each unanswered request, or key that was sent
	standIn   *Client          // for the last lost session
}

type keptValue struct {
	data []byte
	sent bool // a relay may have the key
}

// JoinWithRejoin returns when the client is in the room, retrying as it would after a loss. ctx bounds only this call.
func JoinWithRejoin(ctx context.Context, config RejoinConfig) (*Rejoiner, error) {
	r := &Rejoiner{state: map[uint32]keptValue{}, deletions: map[uint32]*Call{}}
	policy := config.Client.rejoinPolicy()
	policy.Silence = cmp.Or(config.Silence, policy.Silence)
	policy.GiveUp = cmp.Or(config.GiveUp, policy.GiveUp)
	policy.FirstRoomOnly = true
	policy.AnnounceOnEntry = true
	policy.OnEntered = r.restoreState
	c, err := prepare(config.Address, config.Client, policy)
	if err != nil {
		return nil, codec.BadRequest.With("%v", err)
	}
	r.client = c
	c.player.Persist(c.now(), config.Join.control())
	c.Flush()
	err = c.await(ctx, func(time.Duration) (bool, error) {
		if r.entered {
			return true, nil
		}
		return false, c.err()
	})
	if err != nil {
		_ = c.Close() // it has sent nothing
		return nil, err
	}
	return r, nil
}

// restoreState runs under the client's lock.
func (r *Rejoiner) restoreState(reclaimed bool) {
	r.entered = true
	if !reclaimed {
		clear(r.deletions)
	}
	for _, key := range slices.Sorted(maps.Keys(r.deletions)) {
		r.deleteAtRelay(key, true)
	}
	for _, key := range slices.Sorted(maps.Keys(r.state)) {
		_ = r.write(key, r.state[key].data) // a node with the same limits refuses it only by closing
	}
}

func (r *Rejoiner) ownID(key uint32) codec.StateID {
	return codec.StateID{Origin: r.client.player.Room().Self, Key: key}
}

func (r *Rejoiner) write(key uint32, data []byte) error {
	c := r.client
	if err := c.queued(c.player.SetState(r.ownID(key), data, nil)); err != nil {
		return err
	}
	r.state[key] = keptValue{data: data, sent: true}
	return nil
}

// deleteAtRelay asks for the deletion. If it insists, it does so again after a reclaim, until a relay has answered.
func (r *Rejoiner) deleteAtRelay(key uint32, insist bool) *Call {
	call := newCall()
	if insist {
		r.deletions[key] = call
	}
	p := r.client.player
	finish := func(reply *codec.Control, err error) {
		if p.Rejoining() == nil && r.deletions[key] == call {
			delete(r.deletions, key)
		}
		call.finish(reply, err)
	}
	if loss := p.Rejoining(); loss != nil {
		finish(nil, loss)
	} else if err := p.Request(deleteRequest(r.ownID(key)), finish); err != nil {
		finish(nil, err)
	}
	return call
}

// Client returns the current session, for sending and for requests. Ask again for each use, and leave its
// events to the Rejoiner. While that is rejoining, the session is a closed one.
func (r *Rejoiner) Client() *Client {
	c := r.client
	c.mu.Lock()
	defer c.mu.Unlock()
	loss := c.player.Rejoining()
	if loss == nil {
		return c
	}
	if r.standIn == nil || r.standIn.player.Err() != loss {
		r.standIn = &Client{began: c.began, ctx: endedContext(), player: c.player.Ended(c.now(), loss)}
	}
	return r.standIn
}

func endedContext() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

// SetState is [Client.SetState], and keeps a copy to write after each rejoin. It also works between sessions.
func (r *Rejoiner) SetState(key uint32, data []byte) error {
	c := r.client
	c.mu.Lock()
	defer c.mu.Unlock()
	limits := c.player.Limits()
	if err := limits.CheckState(codec.StateID{Key: key}, data); err != nil {
		return err
	}
	old, known := r.state[key]
	if !known && len(r.state) >= limits.StateKeys {
		return codec.StateLimit.With("a member owns at most %d state entries", limits.StateKeys)
	}
	if c.player.Rejoining() == nil {
		return r.write(key, bytes.Clone(data))
	}
	r.state[key] = keptValue{data: bytes.Clone(data), sent: old.sent}
	return nil
}

// DeleteState removes one of the client's own keys, for later sessions too.
func (r *Rejoiner) DeleteState(key uint32) *Call {
	c := r.client
	c.mu.Lock()
	defer c.mu.Unlock()
	_, pending := r.deletions[key]
	call := r.deleteAtRelay(key, pending || r.state[key].sent)
	delete(r.state, key)
	c.service(c.now(), false)
	return call
}

// Next is [Client.Next] across sessions. The loss of one is a [Left] event with its reason, and the next
// begins with [Connected] and [Joined]. An error that is not ctx's is final.
func (r *Rejoiner) Next(ctx context.Context) (Event, error) { return r.client.Next(ctx) }

// Poll is [Client.Poll] across sessions, with the events of [Rejoiner.Next]. [Closed] is the last.
func (r *Rejoiner) Poll(dst []Event) []Event {
	impatient := endedContext()
	for {
		event, err := r.Next(impatient)
		if err == nil {
			dst = append(dst, event)
			continue
		}
		if end, ended := errors.AsType[*codec.Error](err); ended && !r.toldClosed.Swap(true) {
			dst = append(dst, Event{Type: Closed, Reason: end.Reason, Detail: end.Detail})
		}
		return dst
	}
}

// Close is [Client.Close], and ends any attempt to rejoin.
func (r *Rejoiner) Close() error { return r.client.Close() }
