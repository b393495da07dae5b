package feed

import (
	"sync/atomic"

	"github.com/tickrelay/tickrelay/codec"
)

// Roster is a list of members' introductions that only grows, so all who join while nobody leaves or
// changes can read the same one. It is held by its room and by each cursor.
type Roster struct {
	introductions []codec.Span
	bytes         int
	holds         atomic.Int32
}

// NewRoster returns an empty roster, held once.
func NewRoster() *Roster {
	r := new(Roster)
	r.holds.Store(1)
	return r
}

// Add takes a hold on the span.
func (r *Roster) Add(introduction codec.Span) {
	r.introductions = append(r.introductions, introduction.Retain())
	r.bytes += introduction.Size()
}

// Release gives up one hold on the roster.
func (r *Roster) Release() {
	if r.holds.Add(-1) == 0 {
		for _, span := range r.introductions {
			span.Release()
		}
	}
}

// Cursor returns a cursor over the introductions so far but the reader's own, which may be nil. It returns
// nil if there are none.
func (r *Roster) Cursor(own *codec.Run) *RosterCursor {
	c := &RosterCursor{Count: len(r.introductions), Bytes: r.bytes, roster: r, left: r.introductions}
	if own != nil {
		c.own = own.All()
		c.Count--
		c.Bytes -= c.own.Size()
	}
	if c.Count == 0 {
		return nil
	}
	r.holds.Add(1)
	c.skipOwn()
	return c
}

// RosterCursor is a [Cursor] that changes only an item's span.
type RosterCursor struct {
	Count, Bytes int // in all

	roster *Roster
	left   []codec.Span
	own    codec.Span
}

func (c *RosterCursor) skipOwn() {
	if len(c.left) > 0 && c.left[0] == c.own {
		c.left = c.left[1:]
	}
}

// Next implements [Cursor].
func (c *RosterCursor) Next(item *Item) bool {
	if len(c.left) == 0 {
		return false
	}
	item.Span = c.left[0].Retain()
	c.left = c.left[1:]
	c.skipOwn()
	if len(c.left) == 0 {
		c.roster.Release()
	}
	return true
}

// Peek implements [Cursor].
func (c *RosterCursor) Peek(item Item, visit func(*Item)) {
	for _, span := range c.left {
		if span != c.own {
			item.Span = span
			visit(&item)
		}
	}
}
