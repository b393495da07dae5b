package websock

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/tickrelay/tickrelay/internal/divert"
)

// polledLink writes on its caller's goroutine, and lends its input to the poller.
type polledLink struct {
	socket  socket
	stream  io.ReadWriter // the socket, or TLS on top of it
	secured *tls.Conn     // if there is TLS
	in      *input
	poller  *poller
	lent    atomic.Bool // the poller has the input; cleared under its lock
}

// newPolledLink returns nil, and leaves conn alone, if it cannot have the descriptor. The server is locked.
func (s *Server) newPolledLink(conn net.Conn, in *input, out *output) link {
	secured, below := belowTLS(conn)
	if below != nil {
		conn = below.Conn
	}
	plain, isTCP := conn.(*net.TCPConn)
	if !isTCP {
		return nil
	}
	p, err := s.runningPoller()
	if err != nil {
		return nil
	}
	fd, err := takeDescriptor(plain)
	if err != nil {
		return nil
	}
	l := &polledLink{socket: socket{fd: fd, epoll: p.epoll, out: out}, secured: secured, in: in, poller: p}
	l.stream = &l.socket
	if secured != nil {
		below.Divert(&l.socket)
		l.stream = secured
	}
	p.watch(l)
	return l
}

// belowTLS returns nils unless conn is TLS on a connection that can be diverted.
func belowTLS(conn net.Conn) (*tls.Conn, *divert.Conn) {
	if secured, ok := conn.(*tls.Conn); ok {
		if below, ok := secured.NetConn().(*divert.Conn); ok {
			return secured, below
		}
	}
	return nil, nil
}

func (s *Server) runningPoller() (*poller, error) {
	if p := s.poller.Load(); p != nil {
		return p, nil
	}
	p, err := newPoller()
	s.poller.Store(p)
	return p, err
}

func (l *polledLink) send(data []byte) {
	if _, err := l.stream.Write(data); err != nil {
		l.socket.out.fail() // TLS has ended
	}
}

func (*polledLink) interrupt() {}

func (l *polledLink) read() {
	l.takeBuffered()
	if !l.in.wantsMore() {
		return
	}
	l.setLent(true)
	if !l.in.life.await(func() bool { return !l.lent.Load() }) {
		l.poller.mu.Lock()
		defer l.poller.mu.Unlock()
		l.setLent(false)
	}
}

// takeBuffered reads what TLS may hold already, of which the epoll set knows nothing.
func (l *polledLink) takeBuffered() {
	if l.secured != nil {
		buffer := readBuffers.Get().(*[MaxPart]byte)
		defer readBuffers.Put(buffer)
		l.pull(buffer[:])
	}
}

func (l *polledLink) setLent(lent bool) {
	out := l.socket.out
	out.mu.Lock()
	defer out.mu.Unlock()
	l.lent.Store(lent)
	l.socket.wantsInput = lent
	l.socket.updateInterest()
}

// serve is the poller's, which is locked.
func (l *polledLink) serve(events uint32, buffer []byte) visit {
	if events&^unix.EPOLLIN != 0 && l.flush() {
		l.socket.out.tellDrained()
	}
	if events == unix.EPOLLOUT || !l.lent.Load() {
		return visit{}
	}
	result := l.pull(buffer)
	if !l.in.wantsMore() {
		l.setLent(false)
		l.in.life.signal()
	}
	return result
}

func (l *polledLink) flush() (drained bool) {
	out := l.socket.out
	out.mu.Lock()
	defer out.mu.Unlock()
	return l.socket.flush()
}

// pull feeds the input until the socket has run dry or used its quota.
func (l *polledLink) pull(buffer []byte) visit {
	l.socket.grantQuota()
	l.in.tally = tally{}
	for l.in.wantsMore() {
		n, err := l.readSome(buffer)
		l.in.consume(buffer[:n])
		if errors.Is(err, errWouldBlock) {
			break
		}
		if err != nil {
			l.in.noteEndOfStream()
		}
	}
	if l.secured != nil && l.socket.received > 0 {
		l.in.hear() // a slow link takes long over one record
	}
	received, tally := l.socket.received, l.in.tally
	return visit{cost: received + tally.pieces*frameCost, urgent: tally.urgent, unfinished: received >= readQuota}
}

func (l *polledLink) readSome(buffer []byte) (int, error) {
	if l.secured == nil {
		return l.socket.Read(buffer)
	}
	// TLS writes while it reads: alerts, and the answers to key updates.
	out := l.socket.out
	out.mu.Lock()
	defer out.mu.Unlock()
	defer out.countReplies(out.backlog.size.Load())
	return l.secured.Read(buffer)
}

func (l *polledLink) release() {
	l.poller.forget(l)
	out := l.socket.out
	out.mu.Lock()
	defer out.mu.Unlock()
	if l.secured != nil {
		_ = l.secured.CloseWrite() // its last alert leaves if there is room
	}
	l.socket.close()
}
