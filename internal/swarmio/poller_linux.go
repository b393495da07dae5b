package swarmio

import (
	"context"
	"errors"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tickrelay/tickrelay/internal/rawudp"
	"github.com/tickrelay/tickrelay/internal/session"
)

const (
	// socketsAtOnce is small, so that a room's snapshot does not hold up the sends that fall due meanwhile.
	socketsAtOnce   = 16
	datagramsAtOnce = 32
)

// Poller finds the ports that have datagrams. It belongs to one goroutine, but its dialers run on any.
type Poller struct {
	epoll  int
	ticker *os.File
	reader *rawudp.Reader
	ports  []*Port
	ready  [socketsAtOnce]unix.EpollEvent
	ticks  [8]byte
}

// NewPoller returns a Poller whose Sleep ends once a period. A timerfd keeps periods under a millisecond.
func NewPoller(period time.Duration) (*Poller, error) {
	timer, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("timerfd_create", err)
	}
	p := &Poller{ticker: os.NewFile(uintptr(timer), "timerfd"), reader: rawudp.NewReader(datagramsAtOnce, session.MaxDatagram+1)}
	every := unix.NsecToTimespec(int64(period))
	if err = unix.TimerfdSettime(timer, 0, &unix.ItimerSpec{Interval: every, Value: every}, nil); err == nil {
		p.epoll, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	}
	if err != nil {
		return nil, errors.Join(err, p.ticker.Close())
	}
	return p, nil
}

// Add returns a new port. Ports are numbered from 0.
func (p *Poller) Add() *Port {
	port := &Port{index: len(p.ports)}
	p.ports = append(p.ports, port)
	return port
}

// Dialer returns what opens the port's sockets.
func (p *Poller) Dialer(port *Port) Dialer {
	return func(ctx context.Context, _, address string) (net.Conn, error) {
		return dial(ctx, p.epoll, port, address)
	}
}

// Sleep waits for the end of the period.
func (p *Poller) Sleep() error {
	_, err := p.ticker.Read(p.ticks[:])
	return err
}

// Receive hands waiting datagrams to some clients, and calls fed with the number of each one's port.
// It never waits, and reports whether there may be more.
func (p *Poller) Receive(now time.Duration, fed func(index int)) (more bool, err error) {
	n, err := unix.EpollWait(p.epoll, p.ready[:], 0)
	if errors.Is(err, unix.EINTR) {
		return true, nil
	} else if err != nil {
		return false, os.NewSyscallError("epoll_wait", err)
	}
	for _, event := range p.ready[:n] {
		port := p.ports[event.Fd]
		count := port.socket.Load().receive(p.reader)
		for i := range count {
			datagram := p.reader.Datagram(i).Data
			port.feed(now, datagram)
		}
		fed(port.index)
		more = more || count == datagramsAtOnce
	}
	return more || n == socketsAtOnce, nil
}

// Drops returns how many datagrams the kernel has dropped at the open sockets, because they were not read in time.
func (p *Poller) Drops() (drops uint64) {
	for _, port := range p.ports {
		if s := port.socket.Load(); s != nil {
			drops += s.drops()
		}
	}
	return drops
}

// Close frees the Poller. Clients close their own sockets.
func (p *Poller) Close() error { return errors.Join(p.ticker.Close(), unix.Close(p.epoll)) }
