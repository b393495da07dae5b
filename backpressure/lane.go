package backpressure

import (
	"cmp"
	"slices"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/feed"
)

// The channels of lanes that hold no messages.
const (
	stateChannel   = 256 + iota // a client's state writes
	controlChannel              // control messages
	partingChannel              // members' last state, and the news that they left
)

// laneKey names a lane: a channel's shared one, or one sender's private one.
type laneKey = feed.Stream

const privateBit laneKey = 1 << 16

func sharedLane(channel uint16) laneKey { return laneKey(channel) }

func privateLane(channel uint16, sender codec.MemberID) laneKey {
	return laneKey(sender)<<32 | privateBit | laneKey(channel)
}

func channelOf(span codec.Span) uint16 {
	if kind := span.Kind(); kind != codec.KindMessages && kind != codec.KindInOrder {
		return stateChannel
	}
	return uint16(span.Head()[0])
}

// item is reliable data that the link has not taken yet, and any that follows it in the room's log.
type item struct {
	frame     Frame
	followers feed.Cursor // nil if there are none
	order     uint64      // position among everything that the queue took
	member    codec.MemberID
	ordering  Ordering
}

// itemOverhead is counted with each queued piece, so that tiny ones are bounded too.
const itemOverhead = 32

func (it *item) size() int {
	return max(0, it.frame.Span.Size()-int(it.frame.Sent)) + itemOverhead
}

// hasBegun reports whether the peer holds fragments of the item.
func (it *item) hasBegun() bool { return it.frame.Sent > 0 }

func (it *item) set(to *feed.Item) {
	it.frame = Frame{Span: to.Span, Queued: to.Queued, Reliable: true}
	it.order, it.member, it.ordering = to.Order, to.Member, Ordering(to.Ordering)
}

// advance turns the item into its first follower, and reports whether it had one.
func (it *item) advance() bool {
	if it.followers == nil {
		return false
	}
	next := feed.Item{Queued: it.frame.Queued, Order: it.order}
	if !it.followers.Next(&next) {
		return false
	}
	it.set(&next)
	return true
}

// lane is a sequence whose ordered messages are delivered in order, each unit after the one before.
// A channel has one shared lane. A sender's large message moves that sender to a private lane until
// all of it is acknowledged, so that it holds up nobody else.
type lane struct {
	items    fifo[item]
	key      laneKey
	lastUnit uint64
	pace     *pace // nil if only the budget limits it
}

// pace spreads a large message over time. Each receiver's budget knows only its own path, and all of
// them together would let a broadcast out in one burst, which delays the whole room's state.
type pace struct {
	rate  Rate
	quota Quota
}

func (l *lane) isPrivate() bool { return l.key&privateBit != 0 }

func (l *lane) channel() uint16 { return uint16(l.key) }

func (l *lane) sender() codec.MemberID { return codec.MemberID(l.key >> 32) }

func (l *lane) isFinished(acknowledged uint64) bool {
	return l.items.len() == 0 && l.lastUnit <= acknowledged
}

// holdsBefore reports whether the lane has something that was queued before order.
func (l *lane) holdsBefore(order uint64) bool {
	return l.items.len() > 0 && l.items.front().order < order
}

// lanes are sorted by key.
type lanes []*lane

func (ls lanes) search(key laneKey) (int, bool) {
	return slices.BinarySearchFunc(ls, key, func(l *lane, key laneKey) int { return cmp.Compare(l.key, key) })
}

// find returns nil if there is no such lane.
func (ls lanes) find(key laneKey) *lane {
	if i, found := ls.search(key); found {
		return ls[i]
	}
	return nil
}

func (ls *lanes) open(key laneKey) *lane {
	i, found := ls.search(key)
	if !found {
		*ls = slices.Insert(*ls, i, &lane{key: key})
	}
	return (*ls)[i]
}

// private returns the private lanes, which sort after all others.
func (ls lanes) private() lanes {
	i, _ := ls.search(privateBit)
	return ls[i:]
}

func (ls lanes) shared() lanes { return ls[:len(ls)-len(ls.private())] }

func (ls lanes) holdBefore(order uint64) bool {
	return slices.ContainsFunc(ls, func(l *lane) bool { return l.holdsBefore(order) })
}
