package backpressure

import (
	"math"
	"slices"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/feed"
)

const (
	// ownItems is how many items a queue keeps for itself before it turns to the room's log. A member
	// who keeps up stays below it, and so takes no lock and allocates nothing.
	ownItems = 32
	// keptLanes is how many finished lanes are kept for their channel's next message.
	keptLanes = 16
)

// reliableQueue holds what may not be dropped, in three parts: control messages (control.go), the lanes of
// messages (data.go), and partings (parting.go). Every item has a place in one order, by which the parts
// wait for each other.
type reliableQueue struct {
	items      int // not counting followers
	dataBytes  int // in lanes
	otherBytes int
	mentions   []mention // at most one for each unit under way

	lanes     lanes
	turn      int    // the lane that sent last
	order     uint64 // of the latest item
	fenceUnit uint64
	reader    *feed.Reader // nil outside a room

	control      lane
	partings     lane
	latePartings []item // each waits for a large message of its member's
	lastJoined   uint64 // the order of the latest news of a join
	syncedUnit   uint64
}

// mention is a unit that told the peer of a member's arrival or departure, and is not acknowledged yet.
type mention struct {
	unit   uint64
	member codec.MemberID
	left   bool
}

func (r *reliableQueue) bytes() int { return r.dataBytes + r.otherBytes }

func (r *reliableQueue) nextOrder() uint64 {
	if r.reader != nil {
		r.order = r.reader.NextOrder(r.order)
	} else {
		r.order++
	}
	return r.order
}

// push adds to the end of a lane, and returns the bytes to count for it.
func (r *reliableQueue) push(l *lane, key laneKey, added feed.Item) (bytes int) {
	added.Order = r.nextOrder()
	if !r.follow(l, key, &added) {
		r.pushOwn(l, &added)
	}
	return added.Span.Size() + itemOverhead
}

func (r *reliableQueue) pushOwn(l *lane, added *feed.Item) *item {
	var own item
	own.set(added)
	own.frame.Span.Retain()
	l.items.push(own)
	r.items++
	return l.items.back()
}

// follow leaves an item in the room's log, behind the lane's last, and reports whether it did.
func (r *reliableQueue) follow(l *lane, key laneKey, added *feed.Item) bool {
	if r.items < ownItems || r.reader == nil || l.items.len() == 0 {
		return false
	}
	last := l.items.back()
	cursor := r.reader.Follow(last.followers, key, added)
	if cursor != nil {
		last.followers = cursor
	}
	return cursor != nil
}

// sent is the outcome of handing the link one frame of an item.
type sent struct {
	unit  uint64 // 0 if the link took nothing
	bytes int    // by which the item has shrunk
	whole bool   // that was its last frame
}

// send hands the link one frame of the item, to be delivered after the given unit, if that is not 0.
func (r *reliableQueue) send(link Link, it *item, after uint64) sent {
	f := &it.frame
	if !it.hasBegun() { // the link chains the later fragments itself
		f.After, f.Floor = after, r.fenceUnit
		if it.ordering&Barrier != 0 {
			f.Floor, _ = link.Units()
		}
	}
	before := it.size()
	unit, took := link.Send(f)
	switch {
	case !took:
		return sent{}
	case f.Span.Len() > 0:
		return sent{unit: unit, bytes: before - it.size()}
	}
	f.Span.Release()
	return sent{unit: unit, bytes: before, whole: true}
}

// pop is for a lane whose first item has been sent whole.
func (r *reliableQueue) pop(l *lane) {
	if !l.items.front().advance() {
		l.items.pop()
		r.items--
	}
}

// oldest returns when the oldest item was queued.
func (r *reliableQueue) oldest() time.Duration {
	oldest := time.Duration(math.MaxInt64)
	consider := func(items []item) {
		if len(items) > 0 {
			oldest = min(oldest, items[0].frame.Queued)
		}
	}
	consider(r.control.items.all())
	consider(r.partings.items.all())
	consider(r.latePartings)
	for _, l := range r.lanes {
		consider(l.items.all())
	}
	return oldest
}

func (r *reliableQueue) trim(link Link) {
	_, acknowledged := link.Units()
	crowded := len(r.lanes) > keptLanes
	r.lanes = slices.DeleteFunc(r.lanes, func(l *lane) bool { return (crowded || l.isPrivate()) && l.isFinished(acknowledged) })
	for _, l := range r.lanes {
		l.items.trim()
	}
	r.control.items.trim()
	r.partings.items.trim()
	r.mentions = shrunk(r.mentions)
}

// discard releases the items that keep does not want, and every follower. It returns those that are left,
// and the bytes of the others.
func (r *reliableQueue) discard(items []item, keep func(*item) bool) (left []item, bytes int) {
	left = slices.DeleteFunc(items, func(it item) bool {
		kept := keep(&it)
		if !kept {
			bytes += it.size()
			it.frame.Span.Release()
			r.items--
		}
		for it.advance() {
			bytes += it.size()
			it.frame.Span.Release()
		}
		return !kept
	})
	return left, bytes
}

func (r *reliableQueue) discardLane(l *lane, keep func(*item) bool) (bytes int) {
	left, bytes := r.discard(l.items.all(), keep)
	l.items = fifo[item]{items: left}
	return bytes
}

func (r *reliableQueue) discardData(keep func(*item) bool) {
	for _, l := range r.lanes {
		r.dataBytes -= r.discardLane(l, keep)
	}
	r.otherBytes -= r.discardLane(&r.partings, keep)
	left, bytes := r.discard(r.latePartings, keep)
	r.latePartings = left
	r.otherBytes -= bytes
}

// dropUnsent drops the room's data, but for what has begun, which the peer holds memory for.
func (r *reliableQueue) dropUnsent() {
	r.discardData((*item).hasBegun)
	r.dropSynced()
}

func (r *reliableQueue) close() {
	nothing := func(*item) bool { return false }
	r.discardData(nothing)
	r.discardLane(&r.control, nothing)
	*r = reliableQueue{}
}
