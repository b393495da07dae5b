package board

import (
	"cmp"
	"slices"

	"github.com/tickrelay/tickrelay/codec"
)

// maxCounted bounds the work of [Board.CountMissed].
const maxCounted = 2048

// Cursor is what one member lacks of a board. Its size does not depend on the number of entries. The
// zero value lacks nothing.
//
// Where a method takes groups, they are the member's subscriptions in order, without group 0.
type Cursor struct {
	nextRemoval  uint64
	removalsLeft int
	reviews      []review // by group
	lap          lap
}

// review is a group that has entered or left the member's view, and the walk that tells it of each entry.
type review struct {
	group codec.Group
	walk  Walk
}

// lap is a round of the member's groups, which finds what changed in ticks that it missed. A tick that is
// missed meanwhile counts for the rest of this lap and for the next, so that every entry gets its turn.
type lap struct {
	missed, missedSinceStart ticks
	walk                     Walk
	group                    codec.Group
	started                  bool
}

// IsEmpty reports whether the member lacks nothing.
func (c *Cursor) IsEmpty() bool {
	return c.removalsLeft == 0 && len(c.reviews) == 0 && c.lap.missed.isEmpty()
}

// Removals returns how many removals the cursor has not read.
func (c *Cursor) Removals() int { return c.removalsLeft }

// Reviews returns how many groups the member has yet to be told of.
func (c *Cursor) Reviews() int { return len(c.reviews) }

// ReviewedGroups returns those groups.
func (c *Cursor) ReviewedGroups() (groups []codec.Group) {
	for _, r := range c.reviews {
		groups = append(groups, r.group)
	}
	return groups
}

// MissedTicks returns the first and the last tick whose changes the member is owed, or nil.
func (c *Cursor) MissedTicks() []uint64 {
	missed := c.lap.missed.and(c.lap.missedSinceStart)
	if missed.isEmpty() {
		return nil
	}
	return []uint64{missed.first, missed.end - 1}
}

// IsReviewing reports whether the member has yet to be told of the group.
func (c *Cursor) IsReviewing(group codec.Group) bool {
	_, found := c.findReview(group)
	return found
}

func (c *Cursor) findReview(group codec.Group) (int, bool) {
	return slices.BinarySearchFunc(c.reviews, group, func(r review, group codec.Group) int { return cmp.Compare(r.group, group) })
}

// Review owes the member every entry of the group, from the first again if it was owed some already.
func (b *Board) Review(c *Cursor, group codec.Group) {
	i, found := c.findReview(group)
	if !found {
		c.reviews = slices.Insert(c.reviews, i, review{group: group})
	}
	c.reviews[i].walk = b.Walk(group)
}

// Miss owes the member the entries that changed in the tick.
func (c *Cursor) Miss(tick uint64) {
	l, one := &c.lap, ticks{tick, tick + 1}
	l.missed = l.missed.and(one)
	if l.started {
		l.missedSinceStart = l.missedSinceStart.and(one)
	}
}

// NextEntry returns the next entry that the member is owed, or nil. Reviews wait until the removals are
// read, since one that has ended no longer shows that those of its group concern the member.
func (b *Board) NextEntry(c *Cursor, groups []codec.Group) *Entry {
	for ; len(c.reviews) > 0 && c.removalsLeft == 0; c.reviews = c.reviews[1:] {
		if e := c.reviews[0].walk.Next(); e != nil {
			return e
		}
	}
	for l := &c.lap; !l.missed.isEmpty(); l.advance(b, groups) {
		if e := l.walk.nextChangedIn(l.missed); e != nil {
			return e
		}
	}
	return nil
}

// advance goes on to the next group, or after the last to the next lap.
func (l *lap) advance(b *Board, groups []codec.Group) {
	if !l.started {
		l.started, l.walk = true, b.Walk(0)
		return
	}
	i, found := slices.BinarySearch(groups, l.group)
	if found {
		i++
	}
	if i == len(groups) {
		*l = lap{missed: l.missedSinceStart}
		return
	}
	l.group, l.walk = groups[i], b.Walk(groups[i])
}

// CountMissed returns no less than the number of entries that the member is owed for ticks that it missed.
func (b *Board) CountMissed(c *Cursor, groups []codec.Group) int {
	missed := c.lap.missed.and(c.lap.missedSinceStart)
	count := 0
	countIn := func(group codec.Group) {
		walk, before := b.Walk(group), count
		for count < maxCounted && walk.nextChangedIn(missed) != nil {
			count++
		}
		if count >= maxCounted {
			count = before + b.Size(group)
		}
	}
	if !missed.isEmpty() {
		countIn(0)
		for _, group := range groups {
			countIn(group)
		}
	}
	return count
}
