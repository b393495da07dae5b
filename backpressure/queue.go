// Package backpressure decides what a peer is sent when it cannot take everything: a bounded [Queue]
// that drops stale unreliable data and keeps reliable data, a [Budget] that infers the speed of a
// path, and a [Quota]. It does no I/O, and time comes in as a duration since any fixed origin.
// Nothing here is safe for concurrent use.
package backpressure

import (
	"cmp"
	"slices"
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

// Queue holds what waits for one peer. Control messages go first. State, unreliable messages and
// reliable messages share the rest of the budget equally, and each class has its own rule:
//
//   - State is a set of names, so a newer value replaces a queued one, and keys take turns.
//   - Unreliable messages are dropped when stale, or oldest first beyond 4,096 pieces or 1 MiB.
//   - Reliable data is never dropped. Its owner watches [Queue.Backlog] and closes the session at a cap.
type Queue struct {
	*contents
	link       Link
	table      Table // nil outside a room, and in a client
	ttl        time.Duration
	stale      uint64
	superseded uint64
}

// contents is the part of a queue that an idle session does without.
type contents struct {
	reliable   reliableQueue
	unreliable unreliableQueue
	state      stateQueue
	credit     [classes]int32 // of the classes, while they compete
}

// noContents is what every idle queue reads. Nothing writes to it: whoever would, calls own first.
var noContents contents

func (q *Queue) own() {
	if q.contents == &noContents {
		q.contents = new(contents)
		if q.table != nil {
			q.state.settled = q.table.Tick()
		}
	}
}

const (
	classState = iota
	classUnreliable
	classReliable
	classes
)

// Init readies the queue. Unreliable messages wait for at most ttl.
func (q *Queue) Init(link Link, ttl time.Duration) {
	q.link, q.ttl, q.contents = link, ttl, cmp.Or(q.contents, &noContents)
}

// Push queues messages, or a client's state writes, and takes a hold on the span.
func (q *Queue) Push(now time.Duration, span codec.Span, reliable bool) {
	if q.own(); reliable {
		q.reliable.push(q.reliable.lane(channelOf(span), 0, false), now, span)
	} else {
		q.unreliable.push(now, span)
	}
}

// Flush sends what the link's budget allows.
func (q *Queue) Flush(now time.Duration) {
	if q.contents == &noContents {
		return
	}
	q.reliable.now = now
	q.reliable.flushControl(q.link)
	q.unreliable.expire(now - q.ttl)
	if q.table != nil && !q.advanceState(now) {
		q.state.deferFresh()
		if q.state.phase == confirming && q.reliable.syncedUnit != 0 {
			q.flushClass(classReliable, q.link.Budget(false))
		}
		return
	}
	demand := [classes]int{q.state.demand(), q.unreliable.bytes, q.reliable.laneBytes}
	if budget := q.link.Budget(false); demand[0]+demand[1]+demand[2] <= budget {
		q.credit = [classes]int32{}
	} else if budget > 0 {
		q.reliable.flushPartings(q.link) // there will be nothing left over for them
		q.share(demand, budget)
	}
	for class := range classes {
		if demand[class] > 0 {
			q.flushClass(class, q.link.Budget(false))
		}
	}
	q.state.deferFresh()
	q.reliable.flushPartings(q.link)
	q.reliable.flushControl(q.link)
}

// share is deficit round robin. A class may overdraw its credit by a datagram, and then sits out.
func (q *Queue) share(demand [classes]int, budget int) {
	competing := 0
	for _, bytes := range demand {
		competing += min(bytes, 1)
	}
	if competing < 2 {
		return
	}
	for q.link.Budget(false) > 0 {
		richest := -1
		for class := range classes {
			if demand[class] > 0 && (richest < 0 || q.credit[class] > q.credit[richest]) {
				richest = class
			}
		}
		if richest < 0 {
			return
		}
		// Small demands are met first, so that a tick's state never waits behind bulk data.
		for class := classes - 1; class >= 0; class-- {
			if demand[class] > 0 && demand[class] <= budget/competing {
				richest = class
			}
		}
		before := q.link.Budget(false)
		q.flushClass(richest, min(before, max(budget/competing, 1)))
		spent := before - q.link.Budget(false)
		if demand[richest] -= spent; spent <= 0 {
			demand[richest] = 0
		}
		for class := range classes {
			q.credit[class] = min(q.credit[class]+int32(spent/competing), 4*packetSize)
		}
		q.credit[richest] = max(q.credit[richest]-int32(spent), -16*packetSize)
	}
}

func (q *Queue) flushClass(class, budget int) {
	if budget <= 0 {
		return
	}
	switch class {
	case classState:
		q.flushState(budget)
	case classUnreliable:
		q.unreliable.flush(q.link, budget)
	default:
		q.reliable.flushLanes(q.link, budget)
	}
}

// Stats describes a queue.
type Stats struct {
	Reliable   int    // bytes that are not sent yet
	Unreliable int    // bytes
	StateKeys  int    // entries whose latest value is still to be sent
	Stale      uint64 // unreliable messages dropped so far
	Superseded uint64 // state values that a newer one replaced before they were sent
}

// Stats returns the queue's depths and drops.
func (q *Queue) Stats() Stats {
	return Stats{
		q.reliable.bytes, q.unreliable.bytes, len(q.state.marked) + len(q.state.initial),
		q.stale + q.unreliable.dropped, q.superseded + q.state.superseded,
	}
}

// Empty reports whether nothing waits to be sent.
func (q *Queue) Empty() bool {
	return q.reliable.bytes == 0 && q.unreliable.bytes == 0 && q.state.demand() == 0 && q.state.phase != syncing
}

// Backlog returns the bytes that may not be dropped and are not acknowledged, and the age of the oldest.
func (q *Queue) Backlog(now time.Duration) (bytes int, age time.Duration) {
	bytes, oldest := q.link.Unacknowledged()
	if bytes == 0 {
		oldest = now
	}
	if q.reliable.bytes > 0 {
		oldest = min(oldest, q.reliable.oldest())
	}
	// Names of removed entries are the one part of state that the room's limits do not bound.
	return bytes + q.reliable.bytes + 8*len(q.state.marked), now - oldest
}

// Headroom returns how much more reliable data the peer should be given before its senders are slowed:
// up to half its cap, or to 5 s of backlog. A peer that takes nothing must delay nobody, so for it
// taking is false, and the headroom has no meaning.
func (q *Queue) Headroom(now time.Duration, backlogCap int) (bytes int, taking bool) {
	const patience = 5 * time.Second
	backlog, age := q.Backlog(now)
	if age > patience {
		return 0, q.link.Taking(now)
	}
	return min(backlogCap/2, q.link.Rate()*int(patience.Seconds())) - backlog, backlog == 0 || q.link.Taking(now)
}

// Trim forgets the lanes that are finished. If the link is idle too, and nothing waits, it gives back all memory.
func (q *Queue) Trim(idle bool) {
	if q.contents == &noContents {
		return
	}
	_, acknowledged := q.link.Units()
	q.reliable.lanes = slices.DeleteFunc(q.reliable.lanes, func(l *lane) bool { return l.private && l.finished(acknowledged) })
	if idle && q.Empty() && q.state.phase == live && len(q.reliable.mentions) == 0 {
		q.forget()
	}
}

func (q *Queue) forget() {
	stats := q.Stats()
	q.stale, q.superseded, q.contents = stats.Stale, stats.Superseded, &noContents
}

// Leave ends a stay in a room. State and unreliable messages are dropped. Reliable messages are still
// sent if keepReliable is set; otherwise only those that have begun.
func (q *Queue) Leave(keepReliable bool) {
	q.own()
	if !keepReliable || q.state.phase != live && q.reliable.syncedUnit == 0 {
		q.reliable.dropUnsent()
	}
	q.unreliable.drop(len(q.unreliable.pieces))
	q.state.reset()
	q.table, q.reliable.mentions = nil, nil
}

// Close releases everything.
func (q *Queue) Close() {
	q.Leave(false)
	q.reliable.close()
	q.forget()
}
