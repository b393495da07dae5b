package backpressure

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/tickrelay/tickrelay/codec"
)

// Ordering ties a control message to the reliable data around it. Control messages are always
// delivered in their own order.
type Ordering uint8

// The orderings, which may be combined.
const (
	Fence       Ordering = 1 << iota // what is sent later is delivered later
	Barrier                          // it is delivered after what was sent earlier
	Drain                            // it is not sent until what was queued earlier has been
	AfterWrites                      // the same, for a client's state writes alone
	endsSync
)

const (
	stateChannel = 256 // the lane of a client's state writes
	itemOverhead = 32  // counted with each queued piece, so that tiny ones are bounded too
)

type item struct {
	frame    Frame
	order    uint64 // position among everything that the queue took
	member   codec.MemberID
	ordering Ordering
}

// lane is a sequence whose ordered messages are delivered in order, each unit after the one before.
// A channel has one shared lane. A sender's large message moves that sender to a lane of its own until
// all of it is acknowledged, so that it holds up nobody else.
type lane struct {
	items   fifo[item]
	last    uint64 // unit
	pace    *pace  // nil if only the budget limits it
	sender  codec.MemberID
	channel uint16
	private bool
}

// pace spreads a large message over time. Each receiver's budget knows only its own path, and all of
// them together would let a broadcast out in one burst, which delays the whole room's state.
type pace struct {
	rate  Rate
	quota Quota
}

// mention is a unit that told the peer of a member's arrival or departure, and is not acknowledged yet.
type mention struct {
	unit   uint64
	member codec.MemberID
	left   bool
}

type reliableQueue struct {
	control    lane
	lanes      []*lane
	partings   []item // each waits for its member's messages
	mentions   []mention
	fence      uint64 // unit
	syncedUnit uint64
	order      uint64
	bytes      int
	laneBytes  int
	turn       int
	now        time.Duration // of the flush
}

func channelOf(span codec.Span) uint16 {
	if kind := span.Kind(); kind != codec.KindMessages && kind != codec.KindInOrder {
		return stateChannel
	}
	return uint16(span.Head()[0])
}

// PushControl queues a control message, and takes a hold on the span.
func (q *Queue) PushControl(now time.Duration, span codec.Span, ordering Ordering) {
	q.own()
	q.reliable.control.items.push(q.reliable.newItem(now, span, 0, ordering))
}

// PushJoined queues the news that a member joined. Nothing of that member is delivered before it.
func (q *Queue) PushJoined(now time.Duration, span codec.Span, member codec.MemberID) {
	q.own()
	q.reliable.control.items.push(q.reliable.newItem(now, span, member, Fence))
}

// PushParting queues a member's last state, or the news that it left, behind all its messages.
func (q *Queue) PushParting(now time.Duration, span codec.Span, member codec.MemberID) {
	q.own()
	q.reliable.partings = append(q.reliable.partings, q.reliable.newItem(now, span, member, Barrier))
}

// PushPrivate queues reliable messages that are all from one sender. With perSecond above 0 they take a lane
// of their own, which sends that many bytes a second at most. Without, they take it only while it lasts.
func (q *Queue) PushPrivate(now time.Duration, span codec.Span, sender codec.MemberID, perSecond float64) {
	q.own()
	channel := channelOf(span)
	if perSecond == 0 && !q.HasPrivate(sender, uint8(channel)) {
		q.Push(now, span, true)
		return
	}
	l := q.reliable.lane(channel, sender, true)
	if perSecond > 0 {
		l.pace = cmp.Or(l.pace, new(pace))
		l.pace.rate = Rate{perSecond, perSecond * burstTime.Seconds()}
	}
	q.reliable.push(l, now, span)
}

// HasPrivate reports whether the sender's messages on the channel must still go by [Queue.PushPrivate].
func (q *Queue) HasPrivate(sender codec.MemberID, channel uint8) bool {
	_, acknowledged := q.link.Units()
	l := q.reliable.find(uint16(channel), sender, true)
	return l != nil && !l.finished(acknowledged)
}

// HoldsWrites reports whether a client's state writes wait to be sent.
func (q *Queue) HoldsWrites() bool { return q.reliable.writesBefore(math.MaxUint64) }

func (r *reliableQueue) writesBefore(order uint64) bool {
	l := r.find(stateChannel, 0, false)
	return l != nil && l.holds(order)
}

func (l *lane) finished(acknowledged uint64) bool {
	return l.items.len() == 0 && l.last <= acknowledged
}

// holds reports whether the lane has something that was queued before order.
func (l *lane) holds(order uint64) bool { return l.items.len() > 0 && l.items.front().order < order }

func (r *reliableQueue) newItem(now time.Duration, span codec.Span, member codec.MemberID, ordering Ordering) item {
	r.order++
	r.bytes += span.Size() + itemOverhead
	return item{Frame{Span: span.Retain(), Queued: now, Reliable: true}, r.order, member, ordering}
}

func (it *item) size() int {
	return max(0, it.frame.Span.Size()-int(it.frame.Sent)) + itemOverhead
}

func (r *reliableQueue) find(channel uint16, sender codec.MemberID, private bool) *lane {
	for _, l := range r.lanes {
		if l.channel == channel && l.private == private && l.sender == sender {
			return l
		}
	}
	return nil
}

func (r *reliableQueue) lane(channel uint16, sender codec.MemberID, private bool) *lane {
	l := r.find(channel, sender, private)
	if l == nil {
		l = &lane{channel: channel, sender: sender, private: private}
		r.lanes = append(r.lanes, l)
	}
	return l
}

func (r *reliableQueue) push(l *lane, now time.Duration, span codec.Span) {
	it := r.newItem(now, span, 0, 0)
	r.laneBytes += it.size()
	l.items.push(it)
}

// send hands the link one frame of the item, and reports whether it took it, and whether that was all.
func (r *reliableQueue) send(link Link, it *item, l *lane, chained bool) (took, done bool) {
	f, before := &it.frame, it.size()
	if f.Sent == 0 { // the link chains the later fragments itself
		f.After, f.Floor = 0, r.fence
		if chained {
			f.After = l.last
		}
		if it.ordering&Barrier != 0 {
			f.Floor, _ = link.Units()
		}
	}
	unit, took := link.Send(f)
	if !took {
		return false, false
	}
	if l != nil {
		l.last = unit
	}
	if f.Span.Len() > 0 {
		r.bytes -= before - it.size()
		return true, false
	}
	r.bytes -= before
	f.Span.Release()
	if it.ordering&Fence != 0 {
		r.fence = unit
	}
	if it.ordering&endsSync != 0 {
		r.syncedUnit = unit
	}
	if it.member != 0 {
		r.mentions = append(r.mentions, mention{unit, it.member, l == nil})
	}
	return true, true
}

func (r *reliableQueue) flushControl(link Link) {
	for r.control.items.len() > 0 && link.Budget(true) > 0 {
		it := r.control.items.front()
		if it.ordering&Drain != 0 && (r.laneHolds(it.order, nil) || len(r.partings) > 0) {
			return
		}
		if it.ordering&AfterWrites != 0 && r.writesBefore(it.order) {
			return
		}
		took, done := r.send(link, it, &r.control, true)
		if !took {
			return
		}
		if done {
			r.control.items.pop()
		}
	}
}

// laneHolds reports whether a lane has something queued before order. With a member, the private lanes
// of other senders do not count.
func (r *reliableQueue) laneHolds(order uint64, member *codec.MemberID) bool {
	for _, l := range r.lanes {
		if l.holds(order) && (member == nil || !l.private || l.sender == *member) {
			return true
		}
	}
	return false
}

// flushLanes gives each lane a frame in turn.
func (r *reliableQueue) flushLanes(link Link, budget int) {
	stop := link.Budget(false) - budget
	for idle := 0; idle < len(r.lanes) && r.laneBytes > 0 && link.Budget(false) > stop; {
		r.turn = (r.turn + 1) % len(r.lanes)
		if idle++; r.flushLane(link, r.lanes[r.turn]) {
			idle = 0
		}
	}
}

func (r *reliableQueue) flushLane(link Link, l *lane) bool {
	if l.items.len() == 0 || l.pace != nil && !l.pace.quota.Open(r.now, l.pace.rate) {
		return false
	}
	it := l.items.front()
	if r.control.holds(it.order) {
		return false // it may be a fence
	}
	if l.private && it.frame.Sent == 0 {
		// The sender's earlier messages are in the shared lane.
		if shared := r.find(l.channel, 0, false); shared != nil {
			if shared.holds(it.order) {
				return false
			}
			if _, acknowledged := link.Units(); l.last <= acknowledged {
				l.last = shared.last
			}
		}
	}
	before := r.bytes
	// Unordered messages stay out of a shared lane's chain. A private lane chains everything, so that
	// its last unit tells when it is finished.
	ordered, last := it.frame.Span.Kind() == codec.KindInOrder || l.private, l.last
	took, done := r.send(link, it, l, ordered)
	if !ordered {
		l.last = last
	}
	r.laneBytes -= before - r.bytes
	if l.pace != nil {
		l.pace.quota.Charge(before - r.bytes)
	}
	if done {
		l.items.pop()
	}
	return took
}

func (r *reliableQueue) flushPartings(link Link) {
	for i := 0; i < len(r.partings) && link.Budget(false) > 0; {
		it := &r.partings[i]
		if r.control.holds(it.order) || r.laneHolds(it.order, &it.member) {
			i++
			continue
		}
		took, done := r.send(link, it, nil, false)
		if !took {
			return
		}
		if done {
			r.partings = slices.Delete(r.partings, i, i+1)
		}
	}
}

// parting reports whether the peer may not know yet that the member left.
func (r *reliableQueue) parting(member codec.MemberID) bool {
	return slices.ContainsFunc(r.partings, func(it item) bool { return it.member == member }) ||
		slices.ContainsFunc(r.mentions, func(m mention) bool { return m.left && m.member == member })
}

func (r *reliableQueue) oldest() time.Duration {
	oldest := time.Duration(math.MaxInt64)
	if r.control.items.len() > 0 {
		oldest = r.control.items.front().frame.Queued
	}
	for _, l := range r.lanes {
		if l.items.len() > 0 {
			oldest = min(oldest, l.items.front().frame.Queued)
		}
	}
	if len(r.partings) > 0 {
		oldest = min(oldest, r.partings[0].frame.Queued)
	}
	return oldest
}

// discard releases the items, but for those that have begun, which the peer holds memory for.
func (r *reliableQueue) discard(items []item, keepBegun bool) []item {
	return slices.DeleteFunc(items, func(it item) bool {
		if keepBegun && it.frame.Sent > 0 {
			return false
		}
		r.bytes -= it.size()
		it.frame.Span.Release()
		return true
	})
}

func (r *reliableQueue) discardLanes(keepBegun bool) {
	before := r.bytes
	for _, l := range r.lanes {
		l.items = fifo[item]{items: r.discard(l.items.all(), keepBegun)}
	}
	r.laneBytes -= before - r.bytes
	r.partings = r.discard(r.partings, keepBegun)
}

func (r *reliableQueue) dropUnsent() {
	r.discardLanes(true)
	// "Synced" would promise the messages that have just been dropped.
	items := r.control.items.all()
	if i := slices.IndexFunc(items, func(it item) bool { return it.ordering&endsSync != 0 }); i >= 0 {
		r.discard(items[i:i+1], false)
		r.control.items = fifo[item]{items: slices.Delete(items, i, i+1)}
	}
}

func (r *reliableQueue) close() {
	r.discardLanes(false)
	r.discard(r.control.items.all(), false)
	*r = reliableQueue{}
}
