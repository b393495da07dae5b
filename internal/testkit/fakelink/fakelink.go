// Package fakelink is a [backpressure.Link] that a test steers by hand, for trying queues and rooms
// without sessions.
package fakelink

import (
	"slices"
	"time"

	"github.com/tickrelay/tickrelay/backpressure"
	"github.com/tickrelay/tickrelay/codec"
)

const (
	// Datagram is the most that one frame holds.
	Datagram = 1000
	// Unlimited is an allowance that no test uses up.
	Unlimited = 1 << 30
	// flushesPerSecond turns an allowance into a rate.
	flushesPerSecond = 60
)

// Frame is what a link was given. Of an entry in fragments, only the last has a span.
type Frame struct {
	Span               codec.Span // held until the frame is settled
	Unit, After, Floor uint64     // Unit is 0 if it is unreliable
	Size               int

	queued time.Duration
}

// HasEntries is false for a fragment that is not the last.
func (f *Frame) HasEntries() bool { return f.Span != codec.Span{} }

// Entries returns a copy of the entries' bytes.
func (f *Frame) Entries() []byte {
	before, after := f.Span.Bytes()
	return slices.Concat(before, after)
}

// Link feeds one queue's frames to a test.
type Link struct {
	Queue     backpressure.Queue
	Allowance int  // bytes for each flush. What a flush overdraws, later ones repay
	Stalled   bool // only control messages pass, and the peer takes nothing

	budget             int
	sent, acknowledged uint64
	underWay           []Frame
}

// New returns a link without a limit, whose queue keeps unreliable messages for ttl.
func New(ttl time.Duration) *Link {
	l := &Link{Allowance: Unlimited}
	l.Queue.Init(l, ttl)
	return l
}

// Flush flushes the queue, and returns what it sent. The frames are valid until they are settled.
func (l *Link) Flush(now time.Duration) []Frame {
	before := len(l.underWay)
	l.budget = min(l.budget, 0) + l.Allowance
	l.Queue.Flush(now)
	return l.underWay[before:]
}

// Settle acknowledges every unit under way, and asks of each other frame, in order, whether it arrived.
func (l *Link) Settle(arrived func(*Frame) bool) {
	for i := range l.underWay {
		f := &l.underWay[i]
		lost := !arrived(f) && f.Unit == 0
		if !f.HasEntries() {
			continue
		}
		if f.Unit == 0 && f.Span.Kind() == codec.KindState {
			l.Queue.Settle(f.Span, lost)
		}
		f.Span.Release()
	}
	l.underWay, l.acknowledged = nil, l.sent
}

// Acknowledge settles everything as having arrived.
func (l *Link) Acknowledge() { l.Settle(func(*Frame) bool { return true }) }

// Budget implements [backpressure.Link].
func (l *Link) Budget(control bool) int {
	if l.Stalled && !control {
		return 0
	}
	return l.budget
}

// Send implements [backpressure.Link].
func (l *Link) Send(f *backpressure.Frame) (uint64, bool) {
	sent := Frame{After: f.After, Floor: f.Floor, queued: f.Queued}
	first, rest := f.Span.Split(1)
	switch left := first.Size() - int(f.Sent); {
	case left > Datagram:
		sent.Size = Datagram
		f.Sent += Datagram
	case f.Sent > 0:
		sent.Span, sent.Size = first.Retain(), left
		f.Span, f.Sent = rest, 0
	default:
		sent.Span, f.Span = f.Span.Split(f.Span.Fit(Datagram))
		sent.Size = sent.Span.Retain().Size()
	}
	if f.Reliable {
		l.sent++
		sent.Unit, f.After = l.sent, l.sent
	}
	l.budget -= sent.Size
	l.underWay = append(l.underWay, sent)
	return sent.Unit, true
}

// Units implements [backpressure.Link].
func (l *Link) Units() (sent, acknowledged uint64) { return l.sent, l.acknowledged }

// Unacknowledged implements [backpressure.Link].
func (l *Link) Unacknowledged() (bytes int, oldest time.Duration) {
	for _, f := range slices.Backward(l.underWay) {
		if f.Unit != 0 {
			bytes, oldest = bytes+f.Size, f.queued
		}
	}
	return bytes, oldest
}

// Rate implements [backpressure.Link].
func (l *Link) Rate() int { return l.Allowance * flushesPerSecond }

// Taking implements [backpressure.Link].
func (l *Link) Taking(time.Duration) bool { return !l.Stalled }
