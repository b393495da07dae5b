package websock

import (
	"errors"
	"io"
	"net"

	"golang.org/x/sys/unix"

	"github.com/tickrelay/tickrelay/internal/rawudp"
)

// readQuota is what one socket may bring before the others have their turn.
const readQuota = 16 << 10

// errWouldBlock is a temporary net.Error, so crypto/tls keeps a record that it cuts short.
var errWouldBlock error = unix.EAGAIN

// socket is a TCP socket in an epoll set, whose reads and writes never block.
type socket struct {
	fd    int
	epoll int
	out   *output

	// The output's lock guards these.
	wantsInput bool
	interest   uint32 // as the epoll set has it
	broken     bool   // it takes no more writes

	// Whoever has the input owns these.
	quota    int // zero once the socket has run dry
	received int // since the quota was granted
}

// takeDescriptor closes conn, which takes it out of Go's poller, and returns a copy of its descriptor.
// If it fails, conn is as it was.
func takeDescriptor(conn *net.TCPConn) (fd int, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, err
	}
	var copyErr error
	err = raw.Control(func(original uintptr) { fd, copyErr = unix.FcntlInt(original, unix.F_DUPFD_CLOEXEC, 0) })
	if err = errors.Join(err, copyErr); err != nil {
		return 0, err
	}
	_ = conn.Close() // the copy keeps the connection open
	return fd, nil
}

func (s *socket) grantQuota() { s.quota, s.received = readQuota, 0 }

// Read takes a short read for proof that nothing else waits, which saves a system call.
func (s *socket) Read(b []byte) (int, error) {
	if s.received >= s.quota {
		return 0, errWouldBlock
	}
	n, err := rawudp.ReadStream(s.fd, b)
	s.received += n
	if n < len(b) {
		s.quota = 0
	}
	if n == 0 && err == nil {
		return 0, io.EOF
	}
	return n, err
}

// Write never fails. What the kernel does not take goes to the backlog.
func (s *socket) Write(b []byte) (int, error) {
	rest := b
	if s.out.backlog.isEmpty() {
		rest = b[s.writeSome(b):]
	}
	if len(rest) > 0 && !s.broken {
		s.out.backlog.push(rest)
		s.updateInterest()
	}
	return len(b), nil
}

func (s *socket) writeSome(b []byte) int {
	if s.broken {
		return 0
	}
	n, err := rawudp.WriteStream(s.fd, b)
	if err != nil && !errors.Is(err, errWouldBlock) {
		s.broken = true
		s.out.fail()
	}
	return n
}

// flush reports whether it has written the last of a backlog.
func (s *socket) flush() (drained bool) {
	defer s.updateInterest()
	for !s.out.backlog.isEmpty() {
		n := s.writeSome(s.out.backlog.front())
		if n == 0 {
			return false
		}
		s.out.advance(n)
		drained = true
	}
	return drained
}

// updateInterest takes a socket that wants nothing out of the set, which would report a hang-up for ever.
func (s *socket) updateInterest() {
	var interest uint32
	if s.wantsInput {
		interest |= unix.EPOLLIN
	}
	if !s.out.backlog.isEmpty() {
		interest |= unix.EPOLLOUT
	}
	change := unix.EPOLL_CTL_MOD
	switch {
	case interest == s.interest:
		return
	case interest == 0:
		change = unix.EPOLL_CTL_DEL
	case s.interest == 0:
		change = unix.EPOLL_CTL_ADD
	}
	if unix.EpollCtl(s.epoll, change, s.fd, &unix.EpollEvent{Events: interest, Fd: int32(s.fd)}) != nil {
		s.out.life.abort() // the kernel is out of memory or of watches
		return
	}
	s.interest = interest
}

func (s *socket) close() {
	s.broken = true
	s.wantsInput = false
	s.out.backlog.clear()
	s.updateInterest()   // closing would leave it in the set while a forked child has a copy
	_ = unix.Close(s.fd) // nobody is left to tell
}
