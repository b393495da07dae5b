package board

import (
	"cmp"
	"math"
	"slices"
)

// blockSize is how many slots a walk skips at once when none of them has changed.
const blockSize = 64

// shelf is one group's entries, in the order in which they came.
type shelf struct {
	slots   []slot   // at most half are vacant
	newest  []uint64 // for each block of slots, the tick of its last change
	entries int
}

type slot struct {
	entry   *Entry // nil if vacant
	serial  uint64 // names the place, whatever is removed before it
	changed uint64 // the entry's tick, here so that a walk reads no entry that it skips
}

func (s *shelf) add(e *Entry, serial uint64) {
	if len(s.slots)%blockSize == 0 {
		s.newest = append(s.newest, 0)
	}
	e.shelf, e.slot = s, int32(len(s.slots))
	s.slots = append(s.slots, slot{entry: e, serial: serial})
	s.entries++
	s.touch(e)
}

func (s *shelf) touch(e *Entry) {
	s.slots[e.slot].changed = e.Written
	newest := &s.newest[e.slot/blockSize]
	*newest = max(*newest, e.Written)
}

func (s *shelf) remove(e *Entry) {
	s.slots[e.slot].entry = nil
	e.shelf = nil
	s.entries--
	if 2*s.entries < len(s.slots) {
		s.compact()
	}
}

func (s *shelf) compact() {
	old := s.slots
	*s = shelf{slots: make([]slot, 0, s.entries)}
	for _, kept := range old {
		if kept.entry != nil {
			s.add(kept.entry, kept.serial)
		}
	}
}

// ticks is the range from first up to, and not including, end. The zero value is empty.
type ticks struct{ first, end uint64 }

var allTicks = ticks{0, math.MaxUint64}

func (t ticks) isEmpty() bool { return t.first == t.end }

func (t ticks) holds(tick uint64) bool { return t.first <= tick && tick < t.end }

// and returns the least range that holds both.
func (t ticks) and(other ticks) ticks {
	switch {
	case t.isEmpty():
		return other
	case other.isEmpty():
		return t
	}
	return ticks{min(t.first, other.first), max(t.end, other.end)}
}

// Walk visits, once each, the entries that were in a group when it began and still are. The zero value has ended.
type Walk struct {
	shelf   *shelf
	visited uint64 // serial
	last    uint64 // serial
	resume  int    // the slot after visited, unless the shelf was compacted
}

// Next returns the next entry, or nil at the end.
func (w *Walk) Next() *Entry { return w.nextChangedIn(allTicks) }

func (w *Walk) nextChangedIn(wanted ticks) *Entry {
	s := w.shelf
	if s == nil {
		return nil
	}
	for i := w.position(); i < len(s.slots) && s.slots[i].serial <= w.last; {
		if s.newest[i/blockSize] < wanted.first {
			i += blockSize - i%blockSize
			continue
		}
		at := &s.slots[i]
		i++
		if at.entry != nil && wanted.holds(at.changed) {
			w.visited, w.resume = at.serial, i
			return at.entry
		}
	}
	w.shelf = nil
	return nil
}

func (w *Walk) position() int {
	slots := w.shelf.slots
	if w.resume == 0 || w.resume <= len(slots) && slots[w.resume-1].serial == w.visited {
		return w.resume
	}
	i, _ := slices.BinarySearchFunc(slots, w.visited+1, func(s slot, serial uint64) int { return cmp.Compare(s.serial, serial) })
	return i
}
