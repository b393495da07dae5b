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
	socket   *socket
	resume   *command
	commands []command
	err      error // the socket is of no more use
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

	socket             *socket // nil while the client is away
	secret, usedSecret digest
	heard              time.Duration
	quiet              bool // the relay hears nothing, so that it shows the member as away
	leaving            bool // the client closed its socket on purpose
	endBy              time.Duration
	held               int // its part of the handler's buffered bytes

	upstream
	downstream
}

func (h *Handler) startGateway(s *socket, connect *codec.Control, rest []command) (*gateway, error) {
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
		player: p, datagrams: datagram.NewQueue(streamQueue), endBy: session.Never,
	}
	g.readLimit.Store(maxEnvelope)
	g.attach(0, s)
	g.accept(0, rest)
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
	if g.stream == nil || g.stream.Remote != s.remote {
		g.stream = &transport.Stream{Remote: s.remote, Deliver: g.datagrams.Push}
		g.player.Moved(now, false)
	}
	g.window.restart(now)
	first := g.header(now, 0)
	first.Secret, g.secret = g.handler.secrets.issue(g)
	s.send(encodeFrame(first, events{}))
}

func (g *gateway) run() {
	g.handler.gateways.Add(1)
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
	if g.player.Err() != nil {
		g.endBy = min(g.endBy, now+g.seatTime())
	}
	return due
}

func (g *gateway) receive(now time.Duration) {
	for datagram := range g.datagrams.Drain() {
		g.player.Receive(now, datagram)
		g.placeReplies(now)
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

// account closes a session that holds more than its share while the handler is over its limit.
func (g *gateway) account(now time.Duration) {
	h, stats := g.handler, g.player.Stats(now)
	held := g.inboxCost + g.replyBytes + g.window.bytes + stats.SendQueue + stats.Reassembly + stats.ReceiveBytes
	if held == g.held {
		return
	}
	total, limit := h.buffered.Add(int64(held-g.held)), int64(h.config.MaxBuffered)
	if g.held = held; total > limit && int64(held) > limit/h.gateways.Load() {
		g.expel(now, codec.OutOfMemory.With("the relay is out of buffer memory, and this session held more than its share"))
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
	h.buffered.Add(-int64(g.held))
	h.gateways.Add(-1)
	close(g.done)
}

// Buffer implements session.Output.
func (g *gateway) Buffer() []byte { return g.buffer[:0] }

// Send implements session.Output.
func (g *gateway) Send(n int) { g.handler.receive(g.stream, g.buffer[:n]) }
