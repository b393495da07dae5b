package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tickrelay/tickrelay/codec"
)

const (
	rejoinWatch = 100 * time.Millisecond
	rejoinPause = 250 * time.Millisecond // and up to twice that, so that a node's clients do not all return at once
	// triesPerNode is how often a node that says to retry is asked, before the next, which may be the dead one.
	triesPerNode = 8
)

// relayFailures are the reasons that say nothing against the client, so another node may do better.
var relayFailures = []error{codec.Timeout, codec.Reset, codec.Shutdown, codec.Unreachable}

// passingRefusals may also meet a client while a cluster gets over the loss of a node.
var passingRefusals = []error{codec.TryAgain, codec.Draining, codec.RelayFull, codec.TooManyRedirects}

// RejoinConfig says where a [Rejoiner] plays.
type RejoinConfig struct {
	Address string // of a cluster's nodes, separated by commas, as for [Connect]
	Client  Config
	Join    JoinRequest

	// Silence is how long the relay may say nothing before it counts as dead; 5 s. It speaks once a second.
	// If it was the client's own link that failed, the others see the old member as away until its seat is lost.
	Silence time.Duration
	// GiveUp is how long joining is retried, each time; 1 min.
	GiveUp time.Duration
}

// Rejoiner keeps a client in a room when the room's relay dies or shuts down. It joins the room of the same
// name through another node, creating it with the options and properties that it last saw, and writes its
// own state again. Messages that were under way are lost, and member IDs and the room's code are new.
// Its methods are safe for concurrent use.
type Rejoiner struct {
	config    RejoinConfig
	addresses []string // the next to try is first
	stop      context.CancelFunc
	stopped   chan struct{}

	reading    atomic.Pointer[stay] // whose events the application has not read to their end
	toldClosed atomic.Bool

	mu      sync.Mutex
	current *stay
	state   map[uint32][]byte
}

// stay is one session of a Rejoiner.
type stay struct {
	client *Client
	judged chan struct{} // closed when lost is final
	lost   *codec.Error  // why it is being replaced, if it is
	told   atomic.Bool   // of the loss
	over   chan struct{} // closed when next or err is set
	next   *stay
	err    error
}

// JoinWithRejoin returns when the client is in the room, retrying as it would after a loss. ctx bounds only this call.
func JoinWithRejoin(ctx context.Context, config RejoinConfig) (*Rejoiner, error) {
	config.Silence, config.GiveUp = cmp.Or(config.Silence, 5*time.Second), cmp.Or(config.GiveUp, time.Minute)
	r := &Rejoiner{config: config, addresses: strings.Split(config.Address, ","), stopped: make(chan struct{}), state: map[uint32][]byte{}}
	first, err := r.join(ctx, config.Join)
	if err != nil {
		return nil, err
	}
	r.current = first
	r.reading.Store(first)
	ctx, r.stop = context.WithCancel(context.WithoutCancel(ctx))
	go r.keepSeat(ctx, first, first.client.Room())
	return r, nil
}

func isAny(err error, reasons []error) bool {
	return slices.ContainsFunc(reasons, func(reason error) bool { return errors.Is(err, reason) })
}

func (r *Rejoiner) join(ctx context.Context, request JoinRequest) (*stay, error) {
	for tries, giveUp := 1, time.Now().Add(r.config.GiveUp); ; tries++ {
		c, err := Connect(r.addresses[0], r.config.Client)
		if err != nil {
			return nil, codec.BadRequest.With("%v", err)
		}
		if err = c.Join(request).Wait(ctx); !errors.Is(err, codec.TryAgain) || tries%triesPerNode == 0 {
			r.addresses = append(r.addresses[1:], r.addresses[0])
		}
		if err == nil {
			return &stay{client: c, judged: make(chan struct{}), over: make(chan struct{})}, nil
		}
		_ = c.Close() // it has sent nothing
		if !isAny(err, relayFailures) && !isAny(err, passingRefusals) || time.Now().After(giveUp) {
			return nil, err
		}
		select {
		case <-time.After(rejoinPause + rand.N(rejoinPause)):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (r *Rejoiner) keepSeat(ctx context.Context, s *stay, room Room) {
	defer close(r.stopped)
	for name := room.Name; ; s = s.next {
		loss := r.watch(ctx, s.client, &room)
		if !isAny(loss, relayFailures) || room.Self == 0 || room.Name != name {
			s.err = loss
			close(s.judged)
			close(s.over)
			return
		}
		errors.As(loss, &s.lost)
		close(s.judged)
		var closing sync.WaitGroup
		closing.Go(func() { _ = s.client.Close() }) // it lingers for answers that will not come
		if s.next, s.err = r.join(ctx, r.requestFor(&room)); s.err == nil {
			r.resume(s.next)
		} else if ctx.Err() != nil {
			s.err = &codec.Error{Reason: codec.Left}
		}
		close(s.over)
		if closing.Wait(); s.err != nil {
			return
		}
	}
}

// watch keeps room up to date, and returns why the session is over.
func (r *Rejoiner) watch(ctx context.Context, c *Client, room *Room) error {
	ticker := time.NewTicker(rejoinWatch)
	defer ticker.Stop()
	// Silence is counted in ticks, so that a pause of this process is not blamed on the relay.
	for received, silence := uint64(0), time.Duration(0); ; silence += rejoinWatch {
		seen := c.Room()
		if err := c.Err(); err != nil {
			return err
		}
		*room = seen
		if now := c.Stats().BytesReceived; now != received {
			received, silence = now, 0
		} else if silence >= r.config.Silence && room.Self != 0 {
			return codec.Timeout.With("nothing heard from the relay for %v", r.config.Silence)
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return &codec.Error{Reason: codec.Left}
		}
	}
}

// requestFor leaves the room unlocked, or its other members could not return.
func (r *Rejoiner) requestFor(room *Room) JoinRequest {
	request := r.config.Join
	request.Room, request.Code, request.How, request.Filter = room.Name, "", codec.JoinOrCreate, nil
	o := &request.Options
	o.Capacity, o.TickRate, o.Hidden, o.Locked, o.Properties = room.Capacity, room.TickRate, room.Hidden, false, room.Properties
	if i := slices.IndexFunc(room.Roster, func(m Member) bool { return m.ID == room.Self }); i >= 0 {
		request.Properties = room.Roster[i].Properties
	}
	return request
}

func (r *Rejoiner) resume(s *stay) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.current = s
	for _, key := range slices.Sorted(maps.Keys(r.state)) {
		_ = s.client.SetState(key, r.state[key]) // a node with the same limits refuses it only by closing
	}
	s.client.Flush()
}

// Client returns the current session, for sending and for requests. Ask again for each use, and leave its
// events to the Rejoiner. While that is rejoining, the session is a closed one.
func (r *Rejoiner) Client() *Client {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.current.client
}

// SetState is [Client.SetState], and keeps a copy to write after each rejoin. It also works between sessions.
func (r *Rejoiner) SetState(key uint32, data []byte) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.current
	limits := s.client.Limits()
	if err := limits.CheckState(codec.StateID{Key: key}, data); err != nil {
		return err
	}
	if _, known := r.state[key]; !known && len(r.state) >= limits.StateKeys {
		return codec.StateLimit.With("a member owns at most %d state entries", limits.StateKeys)
	}
	if isClosed(s.over) && s.err != nil {
		return s.err
	}
	if err := s.client.SetState(key, data); err != nil && !isClosed(s.judged) && !isAny(err, relayFailures) {
		return err
	}
	r.state[key] = bytes.Clone(data)
	return nil
}

// DeleteState removes one of the client's own keys, for later sessions too.
func (r *Rejoiner) DeleteState(key uint32) *Call {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.state, key)
	return r.current.client.DeleteState(codec.StateID{Origin: r.current.client.Self(), Key: key})
}

func isClosed(done chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

// Next is [Client.Next] across sessions. The loss of one is a [Left] event with its reason, and the next
// begins with [Connected] and [Joined]. An error that is not ctx's is final.
func (r *Rejoiner) Next(ctx context.Context) (Event, error) {
	for {
		s := r.reading.Load()
		event, err := s.client.Next(ctx)
		if !errors.As(err, new(codec.Reason)) {
			return event, err
		}
		if err := awaitClose(ctx, s.judged); err != nil {
			return Event{}, err
		}
		if s.lost != nil && !s.told.Swap(true) {
			return Event{Type: Left, Reason: s.lost.Reason, Detail: s.lost.Detail}, nil
		}
		if err := awaitClose(ctx, s.over); err != nil {
			return Event{}, err
		}
		if s.err != nil {
			return Event{}, s.err
		}
		r.reading.CompareAndSwap(s, s.next)
	}
}

// awaitClose prefers done to a ctx that has ended too.
func awaitClose(ctx context.Context, done chan struct{}) error {
	select {
	case <-done:
	case <-ctx.Done():
	}
	if isClosed(done) {
		return nil
	}
	return ctx.Err()
}

// Poll is [Client.Poll] across sessions, with the events of [Rejoiner.Next]. [Closed] is the last.
func (r *Rejoiner) Poll(dst []Event) []Event {
	impatient, cancel := context.WithCancel(context.Background())
	cancel()
	for {
		event, err := r.Next(impatient)
		if err == nil {
			dst = append(dst, event)
			continue
		}
		if end := (*codec.Error)(nil); errors.As(err, &end) && !r.toldClosed.Swap(true) {
			dst = append(dst, Event{Type: Closed, Reason: end.Reason, Detail: end.Detail})
		}
		return dst
	}
}

// Close is [Client.Close], and ends any attempt to rejoin.
func (r *Rejoiner) Close() error {
	r.stop()
	<-r.stopped
	return r.Client().Close()
}
