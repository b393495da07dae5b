// Package backpressure decides what a peer is sent when it cannot take everything: a bounded [Queue]
// that drops stale unreliable data and keeps reliable data, a [Budget] that infers the speed of a
// path, and a [Quota]. It does no I/O, and time comes in as a duration since any fixed origin.
// Nothing here is safe for concurrent use.
package backpressure

import (
	"cmp"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/feed"
)

// Queue holds what waits for one peer. Control messages go first. State, unreliable messages and
// reliable messages share the rest of the budget equally, and each class has its own rule:
//
//   - State is read when its turn comes, so a newer value replaces a queued one, and entries take turns.
//   - Unreliable messages are dropped when stale, or oldest first beyond 4,096 pieces or 1 MiB.
//   - Reliable data is never dropped. Its owner watches [Queue.Backlog] and closes the session at a cap.
//
// In a room, a queue that falls behind holds cursors into what the room keeps once for all its members.
type Queue struct {
	plumbingHatch
	*contents
	link       Link
	table      Table // nil outside a room, and in a client
	ttl        time.Duration
	stale      uint64
	superseded uint64
}

// contents is the part of a queue that an idle session does without.
type contents struct {
	// What each flush reads lies together: from the end of state to the start of reliable.
	state      stateQueue
	unreliable unreliableQueue
	reliable   reliableQueue
	shares     shares
	source     feed.Source // the table, if it is a room's
	footprint  footprint
}

// noContents is what every idle queue reads. Nothing writes to it: whoever would, calls own first.
var noContents contents

func (q *Queue) isIdle() bool { return q.contents == &noContents }

func (q *Queue) own() {
	if q.isIdle() {
		q.contents = new(contents)
		q.bindTable()
	}
}

// bindTable is for a queue that has been sent everything up to the table's latest tick, or is about to be.
func (q *Queue) bindTable() {
	if q.table == nil {
		return
	}
	q.state.settled = q.table.Tick()
	q.source, _ = q.table.(feed.Source)
	if q.source != nil {
		q.reliable.reader = q.source.Reader()
		q.footprint.chargeTo(q.reliable.reader.Log.Meter)
	}
}

// Init readies the queue. Unreliable messages wait for at most ttl.
func (q *Queue) Init(link Link, ttl time.Duration) {
	q.link, q.ttl = link, ttl
	q.contents = cmp.Or(q.contents, &noContents)
}

// Push queues messages, or a client's state writes, and takes a hold on the span.
func (q *Queue) Push(now time.Duration, span codec.Span, reliable bool) {
	q.own()
	if reliable {
		q.reliable.pushData(q.reliable.lanes.open(sharedLane(channelOf(span))), now, span)
	} else {
		q.unreliable.push(now, span)
	}
}

// Flush sends what the link's budget allows.
func (q *Queue) Flush(now time.Duration) {
	if q.isIdle() {
		return
	}
	q.unreliable.expire(now - q.ttl)
	if q.flushIfKeepingUp() {
		return
	}
	q.flushControl()
	if q.table == nil || q.advanceJoin(now) {
		q.flushClasses(now)
		q.reliable.flushPartings(q.link)
		q.flushControl()
	} else if q.reliable.syncedUnit != 0 {
		// Reliable data waits for "synced" at the peer, so it need not wait for the acknowledgement here.
		q.flushClass(now, classReliable, q.link.Budget(false))
	}
	q.missFresh()
	if q.unreliable.bytes > 0 && q.footprint.meterIsFull() {
		q.unreliable.dropAll()
	}
	q.footprint.update(q.contents)
}

// flushIfKeepingUp is the usual case, in which only new state and unreliable messages wait, and all fit.
// In small rooms cache misses are most of the cost, so it reads as little of the queue as it can.
func (q *Queue) flushIfKeepingUp() bool {
	s, u := &q.state, &q.unreliable
	upToDate := q.reliable.items == 0 && len(q.reliable.mentions) == 0 && s.phase == live && s.lacking() == 0
	if !upToDate || s.freshBytes+u.bytes > q.link.Budget(false) {
		return false
	}
	if s.freshBytes > 0 {
		s.sendFresh(q.link)
	}
	u.sendFrom(q.link, 0)
	return true
}

// Stats describes a queue.
type Stats struct {
	Reliable   int    // bytes that are not sent yet
	Unreliable int    // bytes
	StateKeys  int    // entries whose latest value is still to be sent; in a room, an estimate
	Stale      uint64 // unreliable messages dropped so far
	Superseded uint64 // state values that a newer one replaced before they were sent
}

// Stats returns the queue's depths and drops.
func (q *Queue) Stats() Stats {
	return Stats{
		Reliable:   q.reliable.bytes(),
		Unreliable: q.unreliable.bytes,
		StateKeys:  q.state.lacking() + len(q.state.initial),
		Stale:      q.stale + q.unreliable.dropped,
		Superseded: q.superseded + q.state.superseded,
	}
}

// Empty reports whether nothing waits to be sent.
func (q *Queue) Empty() bool {
	return q.reliable.items == 0 && q.unreliable.bytes == 0 && q.state.demand() == 0 && q.state.phase != syncing
}

// Backlog returns the bytes that may not be dropped and are not acknowledged, and the age of the oldest.
func (q *Queue) Backlog(now time.Duration) (bytes int, age time.Duration) {
	bytes, oldest := q.link.Unacknowledged()
	if bytes == 0 {
		oldest = now
	}
	if q.reliable.items > 0 {
		oldest = min(oldest, q.reliable.oldest())
	}
	// Names of removed entries are the one part of state that the room's limits do not bound.
	const nameSize = 8
	names := q.state.marks.len()
	if q.state.owed {
		names += q.source.Removals()
	}
	return bytes + q.reliable.bytes() + nameSize*names, now - oldest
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
	allowed := min(backlogCap/2, q.link.Rate()*int(patience.Seconds()))
	return allowed - backlog, backlog == 0 || q.link.Taking(now)
}

// Trim gives back the memory of what is finished. If the link is idle too, and nothing waits, it gives back all.
func (q *Queue) Trim(idle bool) {
	if q.isIdle() {
		return
	}
	if q.table == nil {
		q.reliable.mentions = nil // of a room that was left
	}
	if idle && q.Empty() && q.state.phase == live && len(q.reliable.mentions) == 0 {
		q.forget()
		return
	}
	q.recountMissed()
	q.reliable.trim(q.link)
	q.unreliable.pieces = shrunk(q.unreliable.pieces)
	q.state.trim()
	q.footprint.update(q.contents)
}

func (q *Queue) forget() {
	stats := q.Stats()
	q.stale, q.superseded = stats.Stale, stats.Superseded
	q.footprint.clear()
	q.contents = &noContents
}

// Leave ends a stay in a room. State and unreliable messages are dropped. Reliable messages are still
// sent if keepReliable is set; otherwise only those that have begun.
func (q *Queue) Leave(keepReliable bool) {
	q.own()
	neverSynced := q.state.phase != live && q.reliable.syncedUnit == 0
	if !keepReliable || neverSynced {
		q.reliable.dropUnsent()
	}
	q.unreliable.dropAll()
	q.state.reset()
	q.table, q.source = nil, nil
	q.reliable.reader, q.reliable.mentions = nil, nil
	q.footprint.update(q.contents)
}

// Close releases everything.
func (q *Queue) Close() {
	q.Leave(false)
	q.reliable.close()
	q.forget()
}
