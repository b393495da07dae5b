package swarmio

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tickrelay/tickrelay/internal/rawudp"
)

const receiveBuffer = 1 << 20 // as an ordinary client asks for

type portSocket struct{ socket atomic.Pointer[socket] }

// socket is a connected UDP socket that Go's poller does not know.
type socket struct {
	port          *Port
	epoll         int
	local, remote net.Addr

	mu sync.Mutex // keeps the descriptor from being closed and reused during a call; never held over a step
	fd int        // -1 once closed
}

// dial lets package net resolve, bind and connect, and then takes the socket away from it.
func dial(ctx context.Context, epoll int, port *Port, address string) (net.Conn, error) {
	var dialer net.Dialer
	if to, err := netip.ParseAddrPort(address); err == nil && to.Addr().Is4() && to.Addr().IsLoopback() {
		if source := port.source.Load(); source != nil {
			dialer.LocalAddr = net.UDPAddrFromAddrPort(netip.AddrPortFrom(*source, 0))
		}
	}
	conn, err := dialer.DialContext(ctx, "udp", address)
	if err != nil {
		return nil, explain(err)
	}
	defer conn.Close()
	udp := conn.(*net.UDPConn)
	_ = udp.SetReadBuffer(receiveBuffer) // with a smaller one, the drops are reported
	raw, err := udp.SyscallConn()
	if err != nil {
		return nil, err
	}
	s := &socket{port: port, epoll: epoll, local: conn.LocalAddr(), remote: conn.RemoteAddr()}
	var dupErr error
	err = raw.Control(func(fd uintptr) { s.fd, dupErr = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) })
	if err = errors.Join(err, dupErr); err != nil {
		return nil, explain(err)
	}
	// Armed by Pump, which cannot report a failure.
	if err := unix.EpollCtl(epoll, unix.EPOLL_CTL_ADD, s.fd, &unix.EpollEvent{Fd: int32(port.index)}); err != nil {
		return nil, errors.Join(os.NewSyscallError("epoll_ctl", err), s.Close())
	}
	return s, nil
}

func explain(err error) error {
	if errors.Is(err, unix.EMFILE) {
		return fmt.Errorf("%w (each bot needs a descriptor: raise the limit with ulimit -n)", err)
	}
	return err
}

// Pump makes this the port's socket. The client calls it with its lock held.
func (s *socket) Pump(step func(datagram []byte) time.Duration) {
	s.port.step.Store(&step)
	s.port.socket.Store(s)
	s.port.Nudge()
	// Changing an entry allocates nothing, and so does not fail.
	_ = unix.EpollCtl(s.epoll, unix.EPOLL_CTL_MOD, s.fd, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(s.port.index)})
}

// receive takes an error, such as an ICMP refusal, for silence. So does an ordinary client.
func (s *socket) receive(reader *rawudp.Reader) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	n, _ := reader.Read(s.fd)
	return n
}

func (s *socket) drops() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return rawudp.Drops(s.fd)
}

func (s *socket) Write(datagram []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return rawudp.Send(s.fd, datagram)
}

func (s *socket) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	fd := s.fd
	s.fd = -1
	return unix.Close(fd)
}

func (s *socket) LocalAddr() net.Addr            { return s.local }
func (s *socket) RemoteAddr() net.Addr           { return s.remote }
func (*socket) Read([]byte) (int, error)         { return 0, errors.ErrUnsupported }
func (*socket) SetDeadline(time.Time) error      { return errors.ErrUnsupported }
func (*socket) SetReadDeadline(time.Time) error  { return errors.ErrUnsupported }
func (*socket) SetWriteDeadline(time.Time) error { return errors.ErrUnsupported }
