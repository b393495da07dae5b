package backpressure

import (
	"cmp"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/feed"
)

// maxPrivateLanes keeps a queue from having a lane for each other member. A further sender's large
// message takes its channel's shared lane.
const maxPrivateLanes = 16

// PushPrivate queues reliable messages that are all from one sender. With perSecond above 0 they take a lane
// of their own, which sends that many bytes a second at most. Without, they take it only while it lasts.
func (q *Queue) PushPrivate(now time.Duration, span codec.Span, sender codec.MemberID, perSecond float64) {
	q.own()
	channel := channelOf(span)
	opensLane := perSecond > 0 && q.hasRoomForPrivateLane()
	if !opensLane && !q.HasPrivate(sender, uint8(channel)) {
		q.Push(now, span, true)
		return
	}
	l := q.reliable.lanes.open(privateLane(channel, sender))
	l.setPace(perSecond)
	q.reliable.pushData(l, now, span)
}

// setPace leaves the pace as it is for 0.
func (l *lane) setPace(perSecond float64) {
	if perSecond > 0 {
		l.pace = cmp.Or(l.pace, new(pace))
		l.pace.rate = Rate{PerSecond: perSecond, Burst: perSecond * burstTime.Seconds()}
	}
}

func (q *Queue) hasRoomForPrivateLane() bool {
	if len(q.reliable.lanes.private()) >= maxPrivateLanes {
		q.reliable.trim(q.link)
	}
	return len(q.reliable.lanes.private()) < maxPrivateLanes
}

// HasPrivate reports whether the sender's messages on the channel must still go by [Queue.PushPrivate].
func (q *Queue) HasPrivate(sender codec.MemberID, channel uint8) bool {
	_, acknowledged := q.link.Units()
	l := q.reliable.lanes.find(privateLane(uint16(channel), sender))
	return l != nil && !l.isFinished(acknowledged)
}

func (r *reliableQueue) pushData(l *lane, now time.Duration, span codec.Span) {
	r.dataBytes += r.push(l, l.key, feed.Item{Span: span, Queued: now})
}

// flushLanes gives each lane a frame in turn.
func (r *reliableQueue) flushLanes(now time.Duration, link Link, budget int) {
	stop := link.Budget(false) - budget
	for passedOver := 0; passedOver < len(r.lanes) && r.dataBytes > 0 && link.Budget(false) > stop; {
		r.turn = (r.turn + 1) % len(r.lanes)
		l := r.lanes[r.turn]
		if r.isReady(now, l) && r.sendFrame(link, l) {
			passedOver = 0
		} else {
			passedOver++
		}
	}
}

func (r *reliableQueue) isReady(now time.Duration, l *lane) bool {
	if l.items.len() == 0 || l.pace != nil && !l.pace.quota.Open(now, l.pace.rate) {
		return false
	}
	it := l.items.front()
	if r.control.holdsBefore(it.order) {
		return false // that may be a fence
	}
	shared := r.sharedBefore(l)
	return shared == nil || !shared.holdsBefore(it.order)
}

// sharedBefore returns the lane that has the earlier messages of a private lane's sender, if the private
// lane's next frame begins a message. Otherwise it returns nil.
func (r *reliableQueue) sharedBefore(l *lane) *lane {
	if !l.isPrivate() || l.items.front().hasBegun() {
		return nil
	}
	return r.lanes.find(sharedLane(l.channel()))
}

// sendFrame reports whether the link took a frame.
func (r *reliableQueue) sendFrame(link Link, l *lane) bool {
	if shared := r.sharedBefore(l); shared != nil {
		if _, acknowledged := link.Units(); l.lastUnit <= acknowledged {
			l.lastUnit = shared.lastUnit
		}
	}
	// Unordered messages stay out of a shared lane's chain. A private lane chains everything, so that
	// its last unit tells when it is finished.
	it := l.items.front()
	chained := l.isPrivate() || it.frame.Span.Kind() == codec.KindInOrder
	var after uint64
	if chained {
		after = l.lastUnit
	}
	outcome := r.send(link, it, after)
	if outcome.unit == 0 {
		return false
	}
	if chained {
		l.lastUnit = outcome.unit
	}
	if l.pace != nil {
		l.pace.quota.Charge(outcome.bytes)
	}
	r.dataBytes -= outcome.bytes
	if outcome.whole {
		r.pop(l)
	}
	return true
}
