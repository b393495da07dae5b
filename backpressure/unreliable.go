package backpressure

import (
	"slices"
	"time"

	"github.com/tickrelay/tickrelay/codec"
)

const (
	maxUnreliablePieces = 4096
	maxUnreliableBytes  = 1 << 20
	// droppedAtOnce is the part of a full queue that makes way, so that the rest is not moved for each push.
	droppedAtOnce = 16
)

type piece struct {
	span   codec.Span
	queued time.Duration // the same for all of a tick
}

// unreliableQueue keeps its pieces oldest first.
type unreliableQueue struct {
	pieces     []piece
	bytes      int
	dropped    uint64
	turn       uint16 // the sender's bucket that is served first
	stretchEnd int    // bytes into a tick
}

func (u *unreliableQueue) push(now time.Duration, span codec.Span) {
	u.pieces = append(u.pieces, piece{span.Retain(), now})
	u.bytes += span.Size()
	for len(u.pieces) > maxUnreliablePieces || u.bytes > maxUnreliableBytes {
		u.drop(1 + len(u.pieces)/droppedAtOnce)
	}
}

func (u *unreliableQueue) expire(before time.Duration) {
	stale := 0
	for stale < len(u.pieces) && u.pieces[stale].queued < before {
		stale++
	}
	if stale > 0 {
		u.drop(stale)
	}
}

func (u *unreliableQueue) drop(oldest int) {
	for _, p := range u.pieces[:oldest] {
		u.discard(p)
	}
	u.pieces = slices.Delete(u.pieces, 0, oldest)
}

func (u *unreliableQueue) dropAll() { u.drop(len(u.pieces)) }

func (u *unreliableQueue) discard(p piece) {
	u.dropped += uint64(p.span.Len())
	u.bytes -= p.span.Size()
	p.span.Release()
}

// tickBefore returns the first piece and the bytes of the tick whose last piece is just before end.
func (u *unreliableQueue) tickBefore(end int) (first, bytes int) {
	queued := u.pieces[end-1].queued
	for first = end; first > 0 && u.pieces[first-1].queued == queued; first-- {
		bytes += u.pieces[first-1].span.Size()
	}
	return first, bytes
}

// wholeTicks returns the first piece of the newest ticks that fit the budget together.
func (u *unreliableQueue) wholeTicks(budget int) (first int) {
	if u.bytes <= budget {
		return 0
	}
	for first = len(u.pieces); first > 0; {
		earlier, bytes := u.tickBefore(first)
		if bytes > budget {
			break
		}
		first, budget = earlier, budget-bytes
	}
	return first
}

// flushUnreliable prefers whole ticks, which need no choice among senders.
func (q *Queue) flushUnreliable(now time.Duration, budget int) {
	u := &q.unreliable
	if len(u.pieces) == 0 {
		return
	}
	first := u.wholeTicks(budget)
	switch {
	case first == 0:
		u.sendFrom(q.link, first)
	case q.isHurried(now):
		q.flushInAHurry(now, first, budget)
	case first < len(u.pieces):
		u.sendFrom(q.link, first)
	default:
		u.flushFreshest(q.link, budget)
	}
}

// flushInAHurry costs no more than what it sends, and keeps nothing: the time that older ticks would
// take is better spent on the next. The ticks from first on fit the budget.
func (q *Queue) flushInAHurry(now time.Duration, first, budget int) {
	u := &q.unreliable
	newest, bytes := u.tickBefore(len(u.pieces))
	if first <= newest || q.takesWholeTick(now, bytes) {
		u.sendFrom(q.link, min(first, newest))
	} else {
		u.sendStretch(q.link, newest, bytes, budget)
	}
	u.dropAll()
}

// sendStretch sends one stretch of a tick of so many bytes, which is too large to go whole. It begins
// where the last one ended, so that the senders take turns.
func (u *unreliableQueue) sendStretch(link Link, first, bytes, budget int) {
	if u.stretchEnd >= bytes {
		u.stretchEnd = 0
	}
	skip := u.stretchEnd
	for i := first; i < len(u.pieces) && budget > 0; i++ {
		p := &u.pieces[i]
		if size := p.span.Size(); skip >= size {
			skip -= size
			continue
		}
		passed, rest := p.span.Split(p.span.Fit(skip))
		stretch, after := rest.Split(min(rest.Fit(budget)+1, rest.Len()))
		sendWhole(link, stretch)
		budget -= stretch.Size()
		u.stretchEnd += stretch.Size()
		u.bytes -= passed.Size() + stretch.Size()
		u.dropped += uint64(passed.Len())
		p.span, skip = after, 0
	}
}

func (u *unreliableQueue) sendFrom(link Link, first int) {
	for _, p := range u.pieces[first:] {
		sendWhole(link, p.span)
		u.bytes -= p.span.Size()
		p.span.Release()
	}
	clear(u.pieces[first:])
	u.pieces = u.pieces[:first]
	if first > 0 {
		u.dropSequenced(first)
	}
}

// dropSequenced drops the sequenced messages among the oldest pieces, since newer ones have been sent.
// It returns how many of those pieces are left.
func (u *unreliableQueue) dropSequenced(oldest int) int {
	kept := slices.DeleteFunc(u.pieces[:oldest], func(p piece) bool {
		if p.isSequenced() {
			u.discard(p)
			return true
		}
		return false
	})
	u.pieces = slices.Delete(u.pieces, len(kept), oldest)
	return len(kept)
}

func (p piece) isSequenced() bool { return p.span.Kind() == codec.KindInOrder }
