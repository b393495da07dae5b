//go:build !linux

package swarmio

import "time"

// Poller only keeps time on this system.
type Poller struct {
	period time.Duration
	ports  int
}

type portSocket struct{}

// NewPoller returns a Poller whose Sleep lasts a period.
func NewPoller(period time.Duration) (*Poller, error) { return &Poller{period: period}, nil }

// Add returns a new port.
func (p *Poller) Add() *Port {
	p.ports++
	return &Port{index: p.ports - 1}
}

// Dialer returns nil, which makes a client open an ordinary socket.
func (*Poller) Dialer(*Port) Dialer { return nil }

// Sleep waits for a period.
func (p *Poller) Sleep() error {
	time.Sleep(p.period)
	return nil
}

// Receive has nothing to do.
func (*Poller) Receive(time.Duration, func(index int)) (more bool, err error) { return false, nil }

// Drops is not known.
func (*Poller) Drops() uint64 { return 0 }

// Close has nothing to free.
func (*Poller) Close() error { return nil }
