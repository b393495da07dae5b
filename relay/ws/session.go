package ws

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay/internal/framing"
)

// stallInterval is how often a session that holds much is asked whether it keeps others waiting.
const stallInterval = 250 * time.Millisecond

var errStalled = codec.OutOfMemory.With("the relay is out of buffer memory, and this session kept others waiting for it")

// browserSession is what the handler holds for a session of the framing: its place, its memory and its
// secrets. It outlives its sockets, and is its wire's [framing.Keeper].
type browserSession struct {
	handler  *Handler
	wire     *framing.Wire
	commands *holding
	watched  atomic.Bool
	deadline atomic.Pointer[time.Timer] // for a closed session's client to learn why

	mu                 sync.Mutex // taken before the wire's
	socket             *socket    // the latest
	secret, usedSecret digest
	giveBack           func()
}

// connect begins a session on the socket.
func (h *Handler) connect(socket *socket, place *place, commands *holding) (*browserSession, *codec.Error) {
	s := &browserSession{handler: h, commands: commands}
	s.mu.Lock()
	defer s.mu.Unlock()
	wire, refusal := h.relay.Connect(h.relay.Clock(), socket.remote, s)
	if refusal != nil {
		return nil, refusal
	}
	s.wire = wire
	place.share()
	stop := context.AfterFunc(h.ctx, s.shutDown)
	s.giveBack = func() {
		stop()
		place.release()
	}
	return s, s.attach(socket, 0)
}

func (s *browserSession) shutDown() {
	s.mu.Lock() // so that it follows the first socket
	defer s.mu.Unlock()
	s.wire.Shutdown(s.handler.relay.Clock())
	s.endAfter(shutdownGrace)
}

func (s *browserSession) endAfter(patience time.Duration) {
	timer := time.AfterFunc(patience, func() { s.wire.Expel(s.handler.relay.Clock(), &codec.Error{Reason: codec.Timeout}) })
	if earlier := s.deadline.Swap(timer); earlier != nil {
		earlier.Stop()
	}
}

// watchForStall closes the session if it keeps others waiting for memory. The watch lasts while it holds much.
func (s *browserSession) watchForStall() {
	if !s.watched.Swap(true) {
		time.AfterFunc(stallInterval, s.checkForStall)
	}
}

func (s *browserSession) checkForStall() {
	s.watched.Store(false)
	switch {
	case s.commands.stalls(time.Now()):
		s.mu.Lock()
		defer s.mu.Unlock()
		s.handler.logRefusal(s.socket.remote, errStalled)
		s.wire.Expel(s.handler.relay.Clock(), errStalled)
	case s.commands.holdsMuch():
		s.watchForStall()
	}
}

func (s *browserSession) Charge(bytes int) {
	s.commands.adjust(time.Now(), bytes)
	s.watchForStall()
}

func (s *browserSession) Release(bytes int) { s.commands.adjust(time.Now(), -bytes) }

func (s *browserSession) Advance(bytes int) { s.commands.advance(time.Now(), bytes) }

func (s *browserSession) IsShortOfMemory() bool { return s.handler.memory.isShort() }

func (s *browserSession) Linger() { s.endAfter(s.wire.SeatTimeout()) }

func (s *browserSession) Ended() { go s.release() }

func (s *browserSession) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if timer := s.deadline.Load(); timer != nil {
		timer.Stop()
	}
	s.handler.secrets.revoke(&s.secret)
	s.handler.secrets.revoke(&s.usedSecret)
	s.giveBack()
}
