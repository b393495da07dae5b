package backpressure

import (
	"math"
	"slices"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/feed"
)

// Ordering ties a control message to the reliable data around it. Control messages are always
// delivered in their own order.
type Ordering uint8

// The orderings, which may be combined. Snapshots hold these numbers.
const (
	Fence       Ordering = 1 << iota // what is sent later is delivered later
	Barrier                          // it is delivered after what was sent earlier
	Drain                            // it is not sent until what was queued earlier has been
	AfterWrites                      // the same, for a client's state writes alone
	endsSync
	afterPartings // it is not sent until the partings that were queued earlier have been
)

// PushControl queues a control message, and takes a hold on the span.
func (q *Queue) PushControl(now time.Duration, span codec.Span, ordering Ordering) {
	q.own()
	q.reliable.pushControl(feed.Item{Span: span, Queued: now, Ordering: uint8(ordering)})
}

// PushJoined queues the news that a member joined. Nothing of that member is delivered before it.
func (q *Queue) PushJoined(now time.Duration, span codec.Span, member codec.MemberID) {
	q.pushJoined(feed.Item{Span: span, Queued: now, Member: member, Ordering: uint8(Fence)})
}

// PushSuccessor is PushJoined for a member who may have the seat of one who left: that news comes first,
// unless it waits for a large message of the leaver's, which must hold up nothing else.
func (plumbing) PushSuccessor(q *Queue, now time.Duration, span codec.Span, member codec.MemberID) {
	q.pushJoined(feed.Item{Span: span, Queued: now, Member: member, Ordering: uint8(Fence | Barrier | afterPartings)})
}

func (q *Queue) pushJoined(news feed.Item) {
	q.own()
	q.reliable.pushControl(news)
	q.reliable.lastJoined = q.reliable.order
}

// HoldsWrites reports whether a client's state writes wait to be sent.
func (q *Queue) HoldsWrites() bool { return q.reliable.holdsWritesBefore(math.MaxUint64) }

func (r *reliableQueue) holdsWritesBefore(order uint64) bool {
	l := r.lanes.find(sharedLane(stateChannel))
	return l != nil && l.holdsBefore(order)
}

func (r *reliableQueue) pushControl(message feed.Item) {
	r.otherBytes += r.push(&r.control, sharedLane(controlChannel), message)
}

// pushRoster queues the whole roster as one item and its followers. It is as old as the message before it.
func (r *reliableQueue) pushRoster(roster *feed.RosterCursor) {
	first := item{followers: roster, order: r.nextOrder()}
	if r.control.items.len() > 0 {
		first.frame.Queued = r.control.items.back().frame.Queued
	}
	first.advance()
	r.control.items.push(first)
	r.items++
	r.otherBytes += roster.Bytes + roster.Count*itemOverhead
}

func (q *Queue) flushControl() {
	r, link := &q.reliable, q.link
	l := &r.control
	for l.items.len() > 0 && link.Budget(true) > 0 && !q.mustWait(l.items.front()) {
		it := l.items.front()
		outcome := r.send(link, it, l.lastUnit)
		if outcome.unit == 0 {
			return
		}
		l.lastUnit = outcome.unit
		r.otherBytes -= outcome.bytes
		if outcome.whole {
			r.noteControl(it, outcome.unit)
			r.pop(l)
		}
	}
}

func (q *Queue) mustWait(message *item) bool {
	r := &q.reliable
	// Partings wait for "synced", so nothing ahead of that may wait for them.
	isSynced := q.state.phase == live || r.syncedUnit != 0
	if message.ordering&afterPartings != 0 && isSynced && r.partings.holdsBefore(message.order) {
		return true
	}
	if message.ordering&Drain != 0 && (r.lanes.holdBefore(message.order) || r.holdsPartings()) {
		return true
	}
	return message.ordering&AfterWrites != 0 && r.holdsWritesBefore(message.order)
}

// noteControl remembers the last unit of a message that others wait for.
func (r *reliableQueue) noteControl(message *item, unit uint64) {
	if message.ordering&Fence != 0 {
		r.fenceUnit = unit
	}
	if message.ordering&endsSync != 0 {
		r.syncedUnit = unit
	}
	if message.member != 0 {
		r.mentions = append(r.mentions, mention{unit: unit, member: message.member})
	}
}

// dropSynced takes back a "synced" that is not sent yet, since it would promise messages that were dropped.
func (r *reliableQueue) dropSynced() {
	items := r.control.items.all()
	i := slices.IndexFunc(items, func(it item) bool { return it.ordering&endsSync != 0 })
	if i < 0 {
		return
	}
	r.otherBytes -= items[i].size()
	items[i].frame.Span.Release()
	if !items[i].advance() {
		r.control.items = fifo[item]{items: slices.Delete(items, i, i+1)}
		r.items--
	}
}
