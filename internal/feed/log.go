package feed

import (
	"sync"

	"github.com/tickrelay/tickrelay/codec"
)

// recordCost is the memory of a record, without its readers' bits.
const recordCost = 112

// Stream names a sequence of items that a queue sends in order.
type Stream uint64

// Log keeps an item once, however many queues have it waiting. It holds an item until the last of them
// has read it, and is charged to the meter.
//
// One goroutine, the room's, adds to it. Cursors may be read from any, since a member who has left still
// gets its backlog. Queues that keep up never touch the lock.
type Log struct {
	Meter Meter

	order   uint64
	offered codec.Span
	offers  uint64

	mu    sync.Mutex
	tails map[Stream]*record
}

// record is an item in its stream's list.
type record struct {
	Item
	previous, next *record
	readers        []uint64 // a bit for each seat
	offer          uint64
	unread         int
}

func (r *record) isFor(seat int) bool {
	return seat/64 < len(r.readers) && r.readers[seat/64]&(1<<(seat%64)) != 0
}

// Offer says that the span is about to be pushed to many queues, all in the same way.
func (l *Log) Offer(span codec.Span) {
	l.offered = span
	l.offers++
}

// EndOffer follows the last of those pushes.
func (l *Log) EndOffer() { l.offered = codec.Span{} }

// Reader is one member's stay at a log. No two members have the same seat at the same time.
type Reader struct {
	Log  *Log
	Seat int
}

// NextOrder returns a position above after, and above that of every item in the log.
func (r *Reader) NextOrder(after uint64) uint64 {
	r.Log.order = max(r.Log.order, after) + 1
	return r.Log.order
}

// Follow adds the item to what the cursor will give, and returns the cursor, which is new if behind is
// nil. It returns nil if the item is not on offer, or the cursor is of another kind or another stay: the
// queue must then keep the item itself.
func (r *Reader) Follow(behind Cursor, stream Stream, item *Item) Cursor {
	cursor, ours := behind.(*logCursor)
	if item.Span != r.Log.offered || behind != nil && (!ours || cursor.reader != r) {
		return nil
	}
	added := r.Log.add(stream, item, r.Seat)
	if cursor == nil {
		cursor = &logCursor{reader: r, stream: stream}
	}
	if cursor.left == 0 {
		cursor.at = added
	}
	cursor.left++
	return cursor
}

func (l *Log) add(stream Stream, item *Item, seat int) *record {
	l.mu.Lock()
	defer l.mu.Unlock()
	tail := l.tails[stream]
	if tail == nil || tail.offer != l.offers {
		tail = l.append(stream, tail, item)
	}
	if missing := seat/64 + 1 - len(tail.readers); missing > 0 {
		l.Meter.Used.Add(int64(8 * missing))
		tail.readers = append(tail.readers, make([]uint64, missing)...)
	}
	tail.readers[seat/64] |= 1 << (seat % 64)
	tail.unread++
	return tail
}

func (l *Log) append(stream Stream, tail *record, item *Item) *record {
	l.Meter.Used.Add(recordCost)
	added := &record{Item: *item, previous: tail, offer: l.offers}
	added.Span.Retain()
	if tail != nil {
		tail.next = added
	}
	if l.tails == nil {
		l.tails = map[Stream]*record{}
	}
	l.tails[stream] = added
	return added
}

// unlink is safe because a cursor rests only on a record that it has not read.
func (l *Log) unlink(stream Stream, r *record) {
	if r.previous != nil {
		r.previous.next = r.next
	}
	switch {
	case r.next != nil:
		r.next.previous = r.previous
	case r.previous != nil:
		l.tails[stream] = r.previous
	default:
		delete(l.tails, stream)
	}
	r.Span.Release()
	l.Meter.Used.Add(-int64(recordCost + 8*len(r.readers)))
}

// logCursor stands for the next so many records of a stream that are for one seat. The count is what
// keeps it from those for a later member in the same seat.
type logCursor struct {
	reader *Reader
	stream Stream
	at     *record
	left   int
}

func (c *logCursor) Next(item *Item) bool {
	if c.left == 0 {
		return false
	}
	log := c.reader.Log
	log.mu.Lock()
	defer log.mu.Unlock()
	read := c.at
	*item = read.Item
	item.Span.Retain()
	c.left--
	c.at = nil
	if c.left > 0 {
		c.at = read.next
		for !c.at.isFor(c.reader.Seat) {
			c.at = c.at.next
		}
	}
	read.unread--
	if read.unread == 0 {
		log.unlink(c.stream, read)
	}
	return true
}

func (c *logCursor) Peek(_ Item, visit func(*Item)) {
	c.reader.Log.mu.Lock()
	defer c.reader.Log.mu.Unlock()
	for at, left := c.at, c.left; left > 0; at = at.next {
		if at.isFor(c.reader.Seat) {
			visit(&at.Item)
			left--
		}
	}
}
