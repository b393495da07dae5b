package backpressure

import (
	"sync"
	"time"

	"github.com/tickrelay/tickrelay/codec"
)

// Frame is data on its way into a [Link].
type Frame struct {
	Span     codec.Span
	Queued   time.Duration
	After    uint64 // deliver only after this unit; 0 for none
	Floor    uint64 // deliver only after every unit up to this one; 0 for none
	Sent     uint32 // bytes of an oversized first entry that have gone out as fragments
	Fragment uint32 // the link's name for that entry
	Reliable bool
}

// Link is the connection that a [Queue] feeds. Reliable frames become units, numbered from 1.
type Link interface {
	// Budget returns the bytes that may still go out in this flush. Control messages may pass a
	// receive window that is closed to other data.
	Budget(control bool) int
	// Send takes as much from the front of f as fits one datagram, and returns its unit if it is
	// reliable. It returns false if no reliable data can be taken until some is acknowledged.
	Send(f *Frame) (unit uint64, ok bool)
	// Units returns the last unit sent, and the last up to which all were acknowledged.
	Units() (sent, acknowledged uint64)
	// Unacknowledged returns the size of the units under way, and when the oldest was queued.
	Unacknowledged() (bytes int, oldest time.Duration)
	// Rate returns the bytes a second that the path is believed to take.
	Rate() int
	// Taking reports whether the peer's application is consuming data, however slowly.
	Taking(now time.Duration) bool
}

// A frame passed to an interface would otherwise be allocated for each send.
var framePool = sync.Pool{New: func() any { return new(Frame) }}

// sendWhole sends all of the span unreliably, whatever the budget.
func sendWhole(link Link, span codec.Span) {
	f := framePool.Get().(*Frame)
	*f = Frame{Span: span}
	for f.Span.Len() > 0 {
		link.Send(f)
	}
	*f = Frame{}
	framePool.Put(f)
}
