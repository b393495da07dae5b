// Package board is a room's state as its members are shown it, kept so that what any member lacks is a
// [Cursor] and not a list of names.
//
// Each group's entries keep the order in which they came to it, with the tick of their last change. A
// member who missed ticks goes round its groups and reads what changed in them. In an order by last change,
// entries that all change at every tick would give a slow member the same first few for ever.
package board

import (
	"sync/atomic"

	"github.com/tickrelay/tickrelay/codec"
)

// Entry is the shown version of a state entry.
type Entry struct {
	Data    []byte
	Written uint64 // tick
	ID      codec.StateID
	Owner   codec.MemberID
	Options codec.StateOptions

	shelf *shelf
	slot  int32
}

// IsShown reports whether the entry is on a board.
func (e *Entry) IsShown() bool { return e.shelf != nil }

// Board holds entries by group, and the removals that some member has not been told of.
type Board struct {
	// Account is charged for the removals. The caller charges for entries.
	Account *atomic.Int64

	shelves  map[codec.Group]*shelf
	serial   uint64 // of the latest entry to come to a shelf
	removals removals
}

// Show notes that the entry was written, and puts it in its group if it is not on the board. An entry's
// group changes only while it is off the board.
func (b *Board) Show(e *Entry) {
	if e.shelf != nil {
		e.shelf.touch(e)
		return
	}
	s := b.shelves[e.Options.Group]
	if s == nil {
		s = new(shelf)
		if b.shelves == nil {
			b.shelves = map[codec.Group]*shelf{}
		}
		b.shelves[e.Options.Group] = s
	}
	b.serial++
	s.add(e, b.serial)
}

// Hide takes the entry off the board, and tells nobody.
func (b *Board) Hide(e *Entry) {
	s := e.shelf
	s.remove(e)
	if s.entries == 0 {
		delete(b.shelves, e.Options.Group)
	}
}

// Size returns the number of entries in the group.
func (b *Board) Size(group codec.Group) int {
	if s := b.shelves[group]; s != nil {
		return s.entries
	}
	return 0
}

// Walk returns a walk over the entries that are in the group now.
func (b *Board) Walk(group codec.Group) Walk { return Walk{shelf: b.shelves[group], last: b.serial} }
