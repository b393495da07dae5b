package ws

import (
	"crypto/rand"
	"errors"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/datagram"
	"github.com/tickrelay/tickrelay/internal/player"
	"github.com/tickrelay/tickrelay/internal/session"
	"github.com/tickrelay/tickrelay/relay/internal/transport"
)

const (
	// quietAfter is a ping that has gone unanswered for an interval and a half.
	quietAfter = 5 * pingInterval / 2
	// streamQueue holds the relay's datagrams until the gateway's goroutine runs.
	streamQueue = 1 << 20
	sendQueue   = 2 << 20
	// maxLag is short, since the client has a queue of its own.
	maxLag = 250 * time.Millisecond
	// connectTimeout outlasts a connect hook. A client with less patience closes by itself.
	connectTimeout = 30 * time.Second
)

// arrival is what a socket's reader hands to a gateway.
type arrival struct {
	socket *socket
	resume *command
	batch
	err error // the socket is of no more use
}

// gateway plays the UDP protocol for one client that speaks commands and events. It outlives its
// sockets, and one goroutine owns it.
type gateway struct {
	handler   *Handler
	began     time.Time
	arrivals  chan arrival
	done      chan struct{}
	readLimit atomic.Int64

	player    *player.Player
	stream    *transport.Stream
	datagrams *datagram.Queue
	buffer    [session.MaxDatagram]byte
	flushBy   time.Duration // kept, since a deadline for pacing moves with the time of asking

	socket             *socket   // nil while the client is away
	writers            []*socket // it, and earlier ones that may still hold frames
	secret, usedSecret digest
	heard              time.Duration
	quiet              bool // the relay hears nothing, so that it shows the member as away
	leaving            bool // the client closed its socket on purpose
	endBy              time.Duration
	charges            charges

	upstream
	downstream
}

func (h *Handler) startGateway(s *socket, connect *codec.Control, rest []command, commands *holding) (*gateway, error) {
	p, err := player.New(0, player.Config{
		Connect: codec.Control{
			Name: connect.Name, Game: connect.Game, Version: connect.Version, Token: connect.Token, Data: connect.Data, Ticket: connect.Ticket,
		},
		TokenUnpinned: true, StayOnRedirect: true, ConnectTimeout: connectTimeout, SendQueue: sendQueue, MaxLag: maxLag, Random: rand.Reader,
	})
	if err != nil {
		return nil, codec.InternalError.With("%v", err)
	}
	if size := len(mustMarshal(connect)); size > session.MaxRequest-16 {
		return nil, codec.MessageTooLarge.With("a request has at most %d bytes", session.MaxRequest)
	}
	g := &gateway{
		handler: h, began: time.Now(), arrivals: make(chan arrival), done: make(chan struct{}),
		player: p, datagrams: datagram.NewQueue(streamQueue, h.memory.queues), endBy: session.Never,
		charges: charges{
			commands: commands, events: &holding{pool: &h.memory.events},
			mirror: mirrorCharge{meter: h.memory.events.meter, part: h.memory.mirrors},
		},
	}
	g.readLimit.Store(maxEnvelope)
	g.attach(0, s)
	g.accept(0, rest)
	g.account(0)
	place := s.place.share()
	go func() {
		defer place.release()
		g.run()
	}()
	return g, nil
}

// post reports false if the gateway is gone.
func (g *gateway) post(a arrival) bool {
	select {
	case g.arrivals <- a:
		return true
	case <-g.done:
		return false
	}
}

func (g *gateway) now() time.Duration { return time.Since(g.began) }

func (g *gateway) attach(now time.Duration, s *socket) {
	g.socket, g.heard, g.leaving = s, now, false
	g.writers = append(g.writers, s)
	if g.stream == nil || g.stream.Remote != s.remote {
		g.stream = &transport.Stream{Remote: s.remote, Deliver: g.deliver}
		g.player.Moved(now, false)
	}
	g.window.restart(now)
	first := g.header(now, 0)
	first.Secret, g.secret = g.handler.secrets.issue(g)
	s.send(encodeFrame(first, events{}))
}

// deliver runs on the relay's goroutines.
func (g *gateway) deliver(datagram []byte) {
	if !g.datagrams.Push(datagram) {
		g.handler.countDrop()
	}
}

func (g *gateway) run() {
	defer g.release()
	timer := time.NewTimer(0)
	defer timer.Stop()
	for shutdown := g.handler.ctx.Done(); ; {
		select {
		case <-timer.C:
		case <-g.datagrams.Ready():
		case a := <-g.arrivals:
			g.handle(g.now(), a)
		case <-shutdown:
			shutdown = nil
			g.receive(g.now())
			g.abort(g.now(), &codec.Error{Reason: codec.Shutdown})
			g.endBy = min(g.endBy, g.now()+shutdownGrace)
		}
		now := g.now()
		due := g.service(now)
		if g.finished(now) {
			return
		}
		timer.Reset(min(due, g.endBy, now+pingInterval/2) - now)
	}
}

func (g *gateway) handle(now time.Duration, a arrival) {
	g.charges.commandBytes += a.charged
	switch {
	case a.resume != nil:
		g.resume(now, a.socket, a.resume)
	case a.socket != g.socket:
	case a.err == nil:
		if g.usedSecret != (digest{}) {
			g.handler.secrets.revoke(&g.usedSecret)
		}
		g.accept(now, a.commands)
	default:
		g.lose(now, a.err)
	}
}

// lose tells a client that broke the rules from one that left, and both from a connection that was cut.
func (g *gateway) lose(now time.Duration, err error) {
	if refusal, typed := errors.AsType[*codec.Error](err); typed {
		g.expel(now, refusal)
		return
	}
	g.socket.end(errCut)
	g.socket = nil
	switch websocket.CloseStatus(err) {
	case websocket.StatusNormalClosure, websocket.StatusGoingAway, websocket.StatusNoStatusRcvd:
		g.leaving, g.inbox = true, append(g.inbox, command{Op: opClose})
	}
}

// expel ends the session at once, and tells the client ahead of any events that wait.
func (g *gateway) expel(now time.Duration, reason *codec.Error) {
	g.handler.logRefusal(g.stream.Remote, reason)
	if g.abort(now, reason); g.socket != nil {
		g.socket.refuse(reason)
	}
	g.socket, g.endBy = nil, now
}

func (g *gateway) abort(now time.Duration, reason *codec.Error) {
	g.player.Abort(now, reason)
	g.player.Flush(now, g)
}

// service moves whatever can move, and returns when to come back.
func (g *gateway) service(now time.Duration) (due time.Duration) {
	g.receive(now)
	g.watchClient(now)
	due = session.Never
	if !g.quiet {
		g.takeCommands(now)
		due = g.sendEvents(now)
		if now >= min(g.flushBy, g.player.Deadline(now)) {
			g.flushBy = session.Never
			g.player.Flush(now, g)
			due = min(due, g.sendEvents(now)) // a flush can end the session
		}
		g.flushBy = min(g.flushBy, g.player.Deadline(now))
		due = min(due, g.flushBy)
	}
	g.account(now)
	if g.charges.refused {
		due = min(due, now+memoryRetry)
	}
	if g.player.Err() != nil {
		g.endBy = min(g.endBy, now+g.seatTime())
	}
	return due
}

// receive drops the datagrams for which there is no memory. The relay then keeps what was reliable, and slows down.
func (g *gateway) receive(now time.Duration) {
	received := 0
	for datagram := range g.datagrams.Drain() {
		if len(datagram) > smallDatagram {
			if !g.chargeEvents(now, true) {
				g.handler.countDrop()
				continue
			}
			received += len(datagram)
		}
		g.player.Receive(now, datagram)
		g.placeReplies(now)
	}
	if received > 0 {
		g.charges.events.advance(g.began.Add(now), received)
	}
	g.readLimit.Store(int64(g.player.Limits().Reliable + maxEnvelope))
}

func (g *gateway) seatTime() time.Duration {
	return time.Duration(g.player.Limits().TimeoutMillis) * time.Millisecond
}

// watchClient keeps the gateway from answering for a client that is not there.
func (g *gateway) watchClient(now time.Duration) {
	if g.socket != nil {
		g.heard = max(g.heard, now-g.socket.silence())
	}
	quiet := !g.leaving && (g.socket == nil || now-g.heard > quietAfter)
	if g.quiet && !quiet {
		g.player.Moved(now, false)
	}
	if g.quiet = quiet; now-g.heard > max(g.seatTime(), quietAfter) {
		g.expel(now, codec.Timeout.With("nothing heard from the client for %v", g.seatTime()))
	}
}

func (g *gateway) finished(now time.Duration) bool {
	if g.player.Err() == nil {
		return false
	}
	unheeded := g.socket == nil && (g.leaving || !g.admitted || g.handler.ctx.Err() != nil)
	return now >= g.endBy || unheeded || g.toldClosed && len(g.window.frames) == 0
}

func (g *gateway) release() {
	h := g.handler
	if g.socket != nil {
		g.socket.end(g.player.Err())
	}
	g.player.Flush(g.now(), g) // its farewell
	h.secrets.revoke(&g.secret)
	h.secrets.revoke(&g.usedSecret)
	g.datagrams.Close()
	g.charges.release(time.Now())
	close(g.done)
}

// Buffer implements session.Output.
func (g *gateway) Buffer() []byte { return g.buffer[:0] }

// Send implements session.Output.
func (g *gateway) Send(n int) { g.handler.relay.Receive(g.stream, g.buffer[:n]) }
