package ws

import (
	"context"
	"errors"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay/internal/websock"
)

const (
	// maxEnvelope bounds a first message, and what a later one may have beyond the largest payload.
	maxEnvelope  = 64 << 10
	pingInterval = time.Second
	// closePatience is how long a peer has to take the last frames and answer the close.
	closePatience = time.Second
	// busyFrames wait in a socket whose peer does not read. Only a resume queues more.
	busyFrames     = 8
	maxCloseReason = 123 // RFC 6455, section 5.5
)

// socket is one connection that speaks commands and events. A session may have several, one after another.
type socket struct {
	conn   *websocket.Conn
	remote netip.AddrPort
	place  *place
	opened time.Time
	heard  atomic.Int64 // as a time since opened

	paused atomic.Bool // its reader waits for memory

	frames    chan []byte
	unwritten atomic.Int64  // bytes of frames
	written   chan struct{} // closes when the writer is done
	endOnce   sync.Once
	ended     chan struct{}
	reason    *codec.Error // set before ended closes
}

func newSocket(remote netip.AddrPort, place *place) *socket {
	return &socket{
		remote: remote, place: place, opened: time.Now(),
		frames: make(chan []byte, maxUnacknowledged+2*busyFrames), written: make(chan struct{}), ended: make(chan struct{}),
	}
}

func (s *socket) hear() { s.heard.Store(int64(time.Since(s.opened))) }

func (s *socket) silence() time.Duration { return time.Since(s.opened) - time.Duration(s.heard.Load()) }

func (s *socket) busy() bool { return len(s.frames) >= busyFrames }

func (s *socket) writerIsDone() bool {
	select {
	case <-s.written:
		return true
	default:
		return false
	}
}

// queue reports false if there is no room for the frame.
func (s *socket) queue(frame []byte) bool {
	select {
	case s.frames <- frame:
		s.unwritten.Add(int64(len(frame)))
		return true
	default:
		return false
	}
}

// send never blocks. Callers mind busy, so there is always room.
func (s *socket) send(frame []byte) {
	if !s.queue(frame) {
		s.end(codec.TooSlow.With("the client does not read"))
	}
}

// end closes the connection after the frames that are queued.
func (s *socket) end(reason *codec.Error) { s.endWith(nil, reason) }

// endWith queues a last frame too, in one step, so that the frame and the close give the same reason.
func (s *socket) endWith(frame []byte, reason *codec.Error) {
	s.endOnce.Do(func() {
		if frame != nil {
			s.queue(frame) // unless the client does not read
		}
		s.reason = reason
		close(s.ended)
	})
}

// refuse ends a connection that has no session.
func (s *socket) refuse(reason *codec.Error) {
	s.endWith(encodeFrame(header{}, encodeControl(&codec.Control{Op: opClosed, Reason: reason.Reason, Detail: reason.Detail})), reason)
}

func (s *socket) write(ctx context.Context) {
	defer close(s.written)
	for {
		var frame []byte
		select {
		case frame = <-s.frames:
		case <-s.ended:
			if len(s.frames) == 0 {
				closeWith(s.conn, s.reason)
				return
			}
			continue
		}
		if s.conn.Write(ctx, websocket.MessageBinary, frame) != nil {
			_ = s.conn.CloseNow() // so that the reader notices
			return
		}
		s.unwritten.Add(-int64(len(frame)))
	}
}

// ping draws pongs, which a browser sends even while its page is busy or in the background. When the
// socket has ended, it calls giveUp unless the writer is done in time.
func (s *socket) ping(ctx context.Context, giveUp func()) {
	ticker := time.NewTicker(pingInterval)
	defer ticker.Stop()
	var pinging sync.WaitGroup
	defer pinging.Wait()
	defer giveUp()
	var unanswered atomic.Bool
	for {
		select {
		case <-ticker.C:
			if !unanswered.Swap(true) {
				pinging.Go(func() {
					_ = s.conn.Ping(ctx) // silence has its own timeout
					unanswered.Store(false)
				})
			}
		case <-s.ended:
			select {
			case <-s.written:
			case <-time.After(closePatience):
			}
			return
		}
	}
}

// closeWith puts the reason in the close frame, and waits briefly for the peer's.
func closeWith(conn *websocket.Conn, reason *codec.Error) {
	status, text := closeFrame(reason)
	_ = conn.Close(websocket.StatusCode(status), strings.ToValidUTF8(text[:min(len(text), maxCloseReason)], "")) // the peer may be gone
}

func closeSocket(conn *websock.Conn, reason *codec.Error) { conn.Close(closeFrame(reason)) }

func closeFrame(reason *codec.Error) (status websock.Status, text string) {
	status = websock.PolicyViolation
	switch reason.Reason {
	case codec.Left, codec.Redirected:
		status = websock.Normal
	case codec.Shutdown:
		status = websock.GoingAway
	case codec.MessageTooLarge:
		status = websock.TooBig
	}
	return status, "tickrelay " + reason.Error() // a proxy closes with words of its own
}

// serveCommands reads a connection, and hands its commands to its session's gateway.
func (h *Handler) serveCommands(s *socket) {
	s.conn.SetReadLimit(-1) // read has its own, with a reason
	// The end of this context breaks any read or write that is stuck.
	ctx, giveUp := context.WithCancel(context.Background())
	var helpers sync.WaitGroup
	defer helpers.Wait()
	helpers.Go(func() { s.write(ctx) })
	helpers.Go(func() { s.ping(ctx, giveUp) })

	g, err := h.greet(ctx, s)
	if err != nil {
		if refusal, typed := errors.AsType[*codec.Error](err); typed {
			h.logRefusal(s.remote, refusal)
			s.refuse(refusal)
		}
		s.end(errCut)
		return
	}
	for err == nil {
		var next batch
		next, err = s.read(ctx, int(g.readLimit.Load()), g.charges.commands)
		if !g.post(arrival{socket: s, batch: next, err: err}) {
			g.charges.commands.adjust(time.Now(), -next.charged)
			return
		}
	}
}

// greet reads the first message, which begins or resumes a session.
func (h *Handler) greet(ctx context.Context, s *socket) (*gateway, error) {
	silent := time.AfterFunc(h.config.HelloTimeout, func() {
		refusal := codec.Timeout.With("send connect or resume within %v", h.config.HelloTimeout)
		h.logRefusal(s.remote, refusal)
		s.refuse(refusal)
	})
	stop := context.AfterFunc(h.ctx, func() { s.refuse(&codec.Error{Reason: codec.Shutdown}) })
	held := &holding{pool: &h.memory.commands}
	first, err := s.read(ctx, maxEnvelope, held)
	defer func() { held.adjust(time.Now(), -first.charged) }() // a gateway charges for what it keeps
	commands := first.commands
	if inTime, open := silent.Stop(), stop(); !inTime || !open {
		<-s.ended // whichever has fired gives the reason
		return nil, context.Canceled
	}
	switch {
	case err != nil:
		return nil, err
	case len(commands) > 0 && commands[0].Op == codec.OpConnect:
		return h.startGateway(s, commands[0].request, commands[1:], held)
	case len(commands) == 1 && commands[0].Op == opResume:
		if g := h.secrets.find(commands[0].Secret); g != nil && g.post(arrival{socket: s, resume: &commands[0]}) {
			return g, nil
		}
		return nil, errUnknownSecret
	}
	return nil, codec.ProtocolError.With("the first message must begin with connect, or be a lone resume")
}
