package transport

import (
	"errors"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// After this many read errors in a row, each further one costs a wait.
	// Fewer are ordinary: Windows reports every ICMP reset as one.
	toleratedReadErrors = 64
	readErrorWait       = time.Millisecond
)

// packetConn is the part of net.UDPConn that carries datagrams.
type packetConn interface {
	ReadMsgUDPAddrPort(b, oob []byte) (n, oobn, flags int, addr netip.AddrPort, err error)
	WriteMsgUDPAddrPort(b, oob []byte, addr netip.AddrPort) (n, oobn int, err error)
}

// portableListener makes one system call per datagram.
type portableListener struct {
	conn       *net.UDPConn
	packets    packetConn // conn, unless a test injects faults
	addr       netip.AddrPort
	served     atomic.Bool
	serving    sync.Mutex // held by Serve, so that Close can wait for it
	drops      peak
	sendErrors atomic.Uint64
	close      func() error
}

func listenPortable(conn *net.UDPConn, o Options) (Listener, error) {
	l := &portableListener{conn: conn, packets: conn, addr: boundAddr(conn)}
	if err := configurePortable(conn, o); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	l.close = sync.OnceValue(func() error {
		l.KernelDrops()
		err := conn.Close()
		l.serving.Lock()
		defer l.serving.Unlock()
		return err
	})
	return l, nil
}

func (l *portableListener) Addr() netip.AddrPort { return l.addr }
func (l *portableListener) Drain(int)            {}
func (l *portableListener) Assign(uint64, int)   {}
func (l *portableListener) Forget(uint64)        {}
func (l *portableListener) NewSender() Sender    { return &portableSender{listener: l} }
func (l *portableListener) KernelDrops() uint64  { return l.drops.raise(portableDrops(l.conn)) }
func (l *portableListener) SendErrors() uint64   { return l.sendErrors.Load() }
func (l *portableListener) Close() error         { return l.close() }

func (l *portableListener) Serve(h Handler) error {
	if l.served.Swap(true) {
		return errServedTwice
	}
	l.serving.Lock()
	defer l.serving.Unlock()
	// Windows fails a read that does not fit, so leave room for any datagram.
	data, control, batch := make([]byte, 1<<16), make([]byte, 64), make([]Datagram, 1)
	for failures := 0; ; {
		n, controlLen, _, from, err := l.packets.ReadMsgUDPAddrPort(data, control)
		if errors.Is(err, net.ErrClosed) {
			return nil
		}
		if err != nil {
			if failures++; failures > toleratedReadErrors {
				time.Sleep(readErrorWait)
			}
			continue
		}
		failures = 0
		batch[0] = Datagram{Path: Path{unmapped(from), parseLocal(control[:controlLen])}, Data: data[:min(n, datagramRoom)]}
		h.Datagrams(batch)
	}
}

// portableSender sends at once, so it has nothing to flush.
type portableSender struct {
	listener *portableListener
	data     [datagramRoom]byte
	control  [64]byte
}

func (s *portableSender) Buffer() []byte { return s.data[:0] }
func (s *portableSender) Flush()         {}

func (s *portableSender) Send(to *Path, n int) {
	l := s.listener
	control := appendSource(s.control[:0], to.Local)
	if _, _, err := l.packets.WriteMsgUDPAddrPort(s.data[:n], control, to.Remote); err != nil && !errors.Is(err, net.ErrClosed) {
		l.sendErrors.Add(1)
	}
}

// peak keeps a counter that is read from a socket from falling back once the socket is closed.
type peak struct{ highest atomic.Uint64 }

func (p *peak) raise(n uint64) uint64 {
	for {
		if old := p.highest.Load(); n <= old || p.highest.CompareAndSwap(old, n) {
			return max(n, old)
		}
	}
}
