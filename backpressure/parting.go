package backpressure

import (
	"slices"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/feed"
)

// PushParting queues a member's last state, or the news that it left, behind all its messages.
func (q *Queue) PushParting(now time.Duration, span codec.Span, member codec.MemberID) {
	q.own()
	r := &q.reliable
	r.otherBytes += r.push(&r.partings, sharedLane(partingChannel), feed.Item{Span: span, Queued: now, Member: member, Ordering: uint8(Barrier)})
}

func (r *reliableQueue) holdsPartings() bool {
	return r.partings.items.len() > 0 || len(r.latePartings) > 0
}

// mayBeParting reports whether the peer may not know yet that the member left. It does not search a
// backlog of partings, and takes any member to be in it.
func (r *reliableQueue) mayBeParting(member codec.MemberID) bool {
	isAbout := func(it item) bool { return it.member == member || it.followers != nil }
	return slices.ContainsFunc(r.partings.items.all(), isAbout) || slices.ContainsFunc(r.latePartings, isAbout) ||
		slices.ContainsFunc(r.mentions, func(m mention) bool { return m.left && m.member == member })
}

// flushPartings sends partings in order, but for those that a large message holds up: these step aside.
func (r *reliableQueue) flushPartings(link Link) {
	if !r.holdsPartings() || !r.flushLatePartings(link) {
		return
	}
	for l := &r.partings; l.items.len() > 0; r.pop(l) {
		it := l.items.front()
		switch {
		case r.control.holdsBefore(it.order) || r.lanes.shared().holdBefore(it.order):
			return
		case r.waitsForPrivateLane(it):
			late := *it
			late.followers = nil
			r.latePartings = append(r.latePartings, late)
			r.items++
		case !r.sendParting(link, it):
			return
		}
	}
}

// flushLatePartings reports whether it sent all that no longer wait.
func (r *reliableQueue) flushLatePartings(link Link) bool {
	for i := 0; i < len(r.latePartings); {
		switch it := &r.latePartings[i]; {
		case r.waitsForPrivateLane(it):
			i++
		case r.sendParting(link, it):
			r.latePartings = slices.Delete(r.latePartings, i, i+1)
			r.items--
		default:
			return false
		}
	}
	return true
}

func (r *reliableQueue) waitsForPrivateLane(parting *item) bool {
	return slices.ContainsFunc(r.lanes.private(), func(l *lane) bool {
		return l.sender() == parting.member && l.holdsBefore(parting.order)
	})
}

// sendParting reports whether all of the item has gone.
func (r *reliableQueue) sendParting(link Link, it *item) bool {
	for link.Budget(false) > 0 {
		outcome := r.send(link, it, 0)
		r.otherBytes -= outcome.bytes
		if outcome.whole {
			r.mentions = append(r.mentions, mention{unit: outcome.unit, member: it.member, left: true})
		}
		if outcome.whole || outcome.unit == 0 {
			return outcome.whole
		}
	}
	return false
}
