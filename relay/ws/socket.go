package ws

import (
	"context"
	"errors"
	"io"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"

	"github.com/tickrelay/tickrelay/codec"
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

	frames  chan []byte
	endOnce sync.Once
	ended   chan struct{}
	reason  *codec.Error // set before ended closes
}

func newSocket(remote netip.AddrPort, place *place) *socket {
	return &socket{
		remote: remote, place: place, opened: time.Now(),
		frames: make(chan []byte, maxUnacknowledged+2*busyFrames), ended: make(chan struct{}),
	}
}

func (s *socket) hear() { s.heard.Store(int64(time.Since(s.opened))) }

func (s *socket) silence() time.Duration { return time.Since(s.opened) - time.Duration(s.heard.Load()) }

func (s *socket) busy() bool { return len(s.frames) >= busyFrames }

// send never blocks. Callers mind busy, so there is always room.
func (s *socket) send(frame []byte) {
	select {
	case s.frames <- frame:
	default:
		s.end(codec.TooSlow.With("the client does not read"))
	}
}

// end closes the connection after the frames that are queued.
func (s *socket) end(reason *codec.Error) { s.endWith(nil, reason) }

// endWith queues a last frame too, in one step, so that the frame and the close give the same reason.
func (s *socket) endWith(frame []byte, reason *codec.Error) {
	s.endOnce.Do(func() {
		if frame != nil {
			select {
			case s.frames <- frame:
			default: // the client does not read
			}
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
	}
}

// ping draws pongs, which a browser sends even while its page is busy or in the background. When the
// socket has ended, it calls giveUp unless done closes in time.
func (s *socket) ping(ctx context.Context, done <-chan struct{}, giveUp func()) {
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
			case <-done:
			case <-time.After(closePatience):
			}
			return
		}
	}
}

// read returns the commands of the next message. A message that breaks the rules is a *[codec.Error].
func (s *socket) read(ctx context.Context, limit int64) ([]command, error) {
	kind, reader, err := s.conn.Reader(ctx)
	if err != nil {
		return nil, err
	}
	if kind != websocket.MessageBinary {
		return nil, codec.ProtocolError.With("messages must be binary MessagePack, not text")
	}
	message, err := io.ReadAll(io.LimitReader(hearing{reader, s}, limit+1))
	if err != nil {
		return nil, err
	}
	if int64(len(message)) > limit {
		return nil, codec.MessageTooLarge.With("this WebSocket message may have at most %d bytes", limit)
	}
	return parseCommands(message)
}

// hearing takes each part of a long message as a sign of life.
type hearing struct {
	io.Reader
	socket *socket
}

func (h hearing) Read(b []byte) (int, error) {
	defer h.socket.hear()
	return h.Reader.Read(b)
}

// closeWith puts the reason in the close frame, and waits briefly for the peer's.
func closeWith(conn *websocket.Conn, reason *codec.Error) {
	status := websocket.StatusPolicyViolation
	switch reason.Reason {
	case codec.Left, codec.Redirected:
		status = websocket.StatusNormalClosure
	case codec.Shutdown:
		status = websocket.StatusGoingAway
	case codec.MessageTooLarge:
		status = websocket.StatusMessageTooBig
	}
	text := "tickrelay " + reason.Error()                                                  // a proxy closes with words of its own
	_ = conn.Close(status, strings.ToValidUTF8(text[:min(len(text), maxCloseReason)], "")) // the peer may be gone
}

// serveCommands reads a connection, and hands its commands to its session's gateway.
func (h *Handler) serveCommands(s *socket) {
	s.conn.SetReadLimit(-1) // read has its own, with a reason
	// The end of this context breaks any read or write that is stuck.
	ctx, giveUp := context.WithCancel(context.Background())
	written := make(chan struct{})
	var helpers sync.WaitGroup
	defer helpers.Wait()
	helpers.Go(func() { s.write(ctx); close(written) })
	helpers.Go(func() { s.ping(ctx, written, giveUp) })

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
		var commands []command
		commands, err = s.read(ctx, g.readLimit.Load())
		if !g.post(arrival{socket: s, commands: commands, err: err}) {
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
	commands, err := s.read(ctx, maxEnvelope)
	if inTime, open := silent.Stop(), stop(); !inTime || !open {
		<-s.ended // whichever has fired gives the reason
		return nil, context.Canceled
	}
	switch {
	case err != nil:
		return nil, err
	case len(commands) > 0 && commands[0].Op == codec.OpConnect:
		return h.startGateway(s, commands[0].request, commands[1:])
	case len(commands) == 1 && commands[0].Op == opResume:
		if g := h.secrets.find(commands[0].Secret); g != nil && g.post(arrival{socket: s, resume: &commands[0]}) {
			return g, nil
		}
		return nil, errUnknownSecret
	}
	return nil, codec.ProtocolError.With("the first message must begin with connect, or be a lone resume")
}
