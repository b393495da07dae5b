// Package gate leads from a hello to a session: cookies, handshakes, and the limits on who gets in.
package gate

import (
	"container/list"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tickrelay/tickrelay/backpressure"
	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/session"
	"github.com/tickrelay/tickrelay/relay/internal/engine"
	"github.com/tickrelay/tickrelay/relay/internal/ingress"
	"github.com/tickrelay/tickrelay/relay/internal/meter"
	"github.com/tickrelay/tickrelay/relay/internal/transport"
)

const maxQueuedHandshakes = 256

var (
	// A handshake costs far more than a packet, so an address that is not proven gets few.
	unprovenHandshakes = backpressure.Rate{PerSecond: 20, Burst: 64}
	provenHandshakes   = backpressure.Rate{PerSecond: 1500, Burst: 512}
	// Retries, refusals and resets are cheap, but not free.
	statelessAnswers = backpressure.Rate{PerSecond: 20_000, Burst: 2000}
)

// Config is what a gate works with.
type Config struct {
	MaxSessions, MaxSessionsPerAddress int
	// Returning is the number of clients whose rooms the relay has found saved. Their hellos may all wait at once.
	Returning int

	Responder *session.Responder
	Sessions  *ingress.Table
	Engine    *engine.Engine
	Replier   *transport.Replier
	Meter     *meter.Meter
	Counters  *meter.Counters
}

// Gate is an [ingress.Gate]. It is safe for concurrent use.
type Gate struct {
	config  Config
	census  census
	queue   chan *attempt // for the goroutines that do the costly part
	closing atomic.Bool

	mu                        sync.Mutex
	halfOpen                  attempts
	unproven, proven, answers backpressure.Quota
	rush                      rush
}

// New returns an open gate.
func New(config Config) *Gate {
	return &Gate{
		config: config, queue: make(chan *attempt, maxQueuedHandshakes+config.Returning), halfOpen: newAttempts(),
		rush:   rush{awaited: config.Engine.Awaited()},
		census: census{most: config.MaxSessions, mostPerAddress: config.MaxSessionsPerAddress, byNetwork: map[network]int32{}},
	}
}

// client is a session, with what the gate knows of it. It is the session's [engine.Keeper].
type client struct {
	ingress.Inlet
	gate *Gate

	// These belong to the census's lock.
	listed  *list.Element // nil unless it is counted
	network network
	began   time.Duration
}

func (c *client) Closed() { c.gate.census.remove(c) }
func (c *client) Gone()   { c.gate.config.Sessions.Remove(c.Session.ID()) }

// Close refuses every new session from now on, with "shutdown".
func (g *Gate) Close() { g.closing.Store(true) }

// Closed reports whether Close was called.
func (g *Gate) Closed() bool { return g.closing.Load() }

// Count returns the number of sessions that are established and not closed.
func (g *Gate) Count() int { return g.census.count() }

// Sessions returns those sessions.
func (g *Gate) Sessions() []*engine.Session { return g.census.all() }

// HalfOpen returns the number of handshakes that no packet has proven yet.
func (g *Gate) HalfOpen() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return len(g.halfOpen.byKey)
}

// Hello implements [ingress.Gate].
func (g *Gate) Hello(now time.Duration, from transport.Route, hello session.Hello) meter.Cause {
	answer, dropped := g.judge(now, from, &hello)
	if answer == nil {
		return dropped
	}
	if !g.mayAnswer(now) {
		return meter.HandshakeLoad
	}
	g.config.Replier.Reply(from, answer)
	return meter.NotDropped
}

// Reset implements [ingress.Gate].
func (g *Gate) Reset(now time.Duration, to transport.Route, id uint64) {
	if g.mayAnswer(now) {
		g.config.Replier.Reply(to, g.config.Responder.AppendReset(nil, id))
	}
}

func (g *Gate) mayAnswer(now time.Duration) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.answers.Take(now, statelessAnswers, 1) || g.rush.takeAnswer()
}

// judge returns an answer that costs little, or queues the handshake, or drops the hello.
func (g *Gate) judge(now time.Duration, from transport.Route, hello *session.Hello) (answer []byte, dropped meter.Cause) {
	if !hello.Supported() {
		return hello.AppendRefusal(nil, codec.WrongVersion), meter.NotDropped
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if known := g.halfOpen.byKey[keyOf(hello, &from)]; known != nil {
		if known.welcome == nil {
			known.expires = now + halfOpenLife // its client is still waiting
			return nil, meter.Replayed         // the first is still in the queue
		}
		return known.welcome, meter.NotDropped
	}
	prefix := transport.PrefixOf(from.Remote)
	if reason := g.refusal(now, prefix); reason != "" {
		return hello.AppendRefusal(nil, reason), meter.NotDropped
	}
	addressProven := from.Stream != nil || g.config.Responder.HasCookie(now, hello, from.Remote)
	if !addressProven && !g.unproven.Take(now, unprovenHandshakes, 1) {
		return g.config.Responder.AppendRetry(nil, now, hello, from.Remote), meter.NotDropped
	}
	if !g.mayQueue(now, prefix) {
		return nil, meter.HandshakeLoad
	}
	g.queue <- g.halfOpen.begin(now, hello, from)
	return nil, meter.NotDropped
}

func (g *Gate) mayQueue(now time.Duration, prefix netip.Prefix) bool {
	extra := g.rush.awaited.Now()
	if !g.halfOpen.hasRoomFor(prefix, extra) || len(g.queue) >= min(maxQueuedHandshakes+extra, cap(g.queue)) {
		return false
	}
	return g.proven.Take(now, provenHandshakes, 1) || g.rush.takeHandshake()
}

// refusal returns why a new session from the prefix would be refused, or "".
func (g *Gate) refusal(now time.Duration, prefix netip.Prefix) codec.Reason {
	switch {
	case g.Closed():
		return codec.Shutdown
	case g.census.hasReservedPlace(g.rush.awaited.Now()):
		return ""
	case g.config.Meter.Full():
		return codec.RelayFull
	}
	return g.census.refusal(now, prefix)
}

// Accept answers the queued hellos until stop is closed. Several goroutines may run it.
func (g *Gate) Accept(stop <-chan struct{}) {
	for {
		select {
		case a := <-g.queue:
			g.accept(a)
		case <-stop:
			return
		}
	}
}

// AcceptQueued answers the hellos that are queued now. A simulation calls it in place of [Gate.Accept].
func (g *Gate) AcceptQueued() {
	for len(g.queue) > 0 {
		g.accept(<-g.queue)
	}
}

func (g *Gate) accept(a *attempt) {
	if !g.isWanted(a) {
		g.config.Counters.Drop(meter.HandshakeLoad, 1)
		return
	}
	keys, welcome, err := g.config.Responder.Accept(&a.hello)
	if err != nil {
		g.config.Counters.Drop(meter.Malformed, 1)
		return
	}
	g.config.Counters.Handshakes.Add(1)
	c := &client{gate: g}
	c.Init(&keys)
	g.config.Engine.InitSession(&c.Session, &keys, a.from, c)
	if !g.expect(a, c, welcome) {
		g.config.Counters.Drop(meter.HandshakeLoad, 1)
		return
	}
	g.config.Replier.Reply(a.from, welcome)
}

func (g *Gate) isWanted(a *attempt) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.halfOpen.has(a)
}

// expect lets the ingress find the client, unless its attempt expired in the queue.
func (g *Gate) expect(a *attempt, c *client, welcome []byte) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.halfOpen.has(a) || !g.config.Sessions.Add(c.Session.ID(), &c.Inlet) {
		return false
	}
	a.client, a.welcome = c, welcome
	g.halfOpen.byID[c.Session.ID()] = a
	return true
}

// Establish implements [ingress.Gate]. A client that finds no place is closed, and so learns why.
func (g *Gate) Establish(now time.Duration, id uint64) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	a := g.halfOpen.byID[id]
	if a == nil {
		return false
	}
	g.halfOpen.forget(a)
	g.admit(now, a.client)
	return true
}

// admit counts the client, and gives it to the engine.
func (g *Gate) admit(now time.Duration, c *client) {
	refusal, evicted := g.findPlace(now, c)
	if g.Closed() {
		refusal = codec.Shutdown
	}
	g.config.Engine.Admit(now, &c.Session, refusal, g.Count())
	if evicted != nil {
		evicted.Session.Abort(codec.RelayFull.With("the relay is full, and this session never joined a room"))
	}
}

// findPlace keeps one beyond the limits for each client that a restored room awaits. They cannot be told from
// others yet, so whoever gets such a place may only carry on.
func (g *Gate) findPlace(now time.Duration, c *client) (refusal codec.Reason, evicted *client) {
	awaited := g.rush.awaited.Now()
	refusal = codec.RelayFull
	if awaited == 0 || !g.config.Meter.Full() {
		refusal, evicted = g.census.add(now, c)
	}
	if refusal != "" && g.census.addReserved(now, c, awaited) {
		c.Session.OnlyCarryOn()
		return "", nil
	}
	return refusal, evicted
}

// Expire forgets the handshakes that no packet has followed.
func (g *Gate) Expire(now time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, a := range g.halfOpen.byKey {
		if now < a.expires {
			continue
		}
		g.halfOpen.forget(a)
		if a.client != nil {
			a.client.Gone()
		}
	}
}
