// Package swarmio lets one goroutine drive the sockets of many clients.
//
// On Linux the sockets stay out of Go's poller and nobody sleeps on them, so a relay on the same machine
// does not pay for waking a thread with each datagram. Elsewhere a [Port] has no dialer, and its client
// runs by itself.
package swarmio

import (
	"context"
	"net"
	"net/netip"
	"sync/atomic"
	"time"
)

// longestWait bounds how late a client is stepped after a call that nobody reported with [Port.Nudge].
const longestWait = 100 * time.Millisecond

// Dialer has the type of the client's Config.Dial.
type Dialer = func(ctx context.Context, network, address string) (net.Conn, error)

// Port is the place of one client in a [Poller]. It outlasts the client's sockets.
type Port struct {
	index  int
	step   atomic.Pointer[func(datagram []byte) time.Duration]
	source atomic.Pointer[netip.Addr]
	nudged atomic.Bool
	due    time.Duration
	portSocket
}

// SetSource chooses the local address of later sockets to IPv4 loopback. Any goroutine may call it.
func (p *Port) SetSource(source netip.Addr) { p.source.Store(&source) }

// Nudge asks for a step soon, after a call to the client. Any goroutine may call it.
func (p *Port) Nudge() { p.nudged.Store(true) }

// Due reports whether the client wants a step.
func (p *Port) Due(now time.Duration) bool { return now >= p.due || p.nudged.Load() }

// Step runs the client's timers.
func (p *Port) Step(now time.Duration) {
	p.nudged.Store(false)
	p.feed(now, nil)
}

func (p *Port) feed(now time.Duration, datagram []byte) {
	wait := longestWait
	if step := p.step.Load(); step != nil {
		wait = min(wait, (*step)(datagram))
	}
	p.due = now + wait
}
