package board

import "github.com/tickrelay/tickrelay/codec"

// removalCost is the memory of a removal, in a slice that may be twice as long as it need be.
const removalCost = 32

// Removal says that an entry left a group: it was deleted, or went to another.
type Removal struct {
	ID    codec.StateID
	Group codec.Group

	unread int32 // cursors that have yet to pass it
}

// removals are numbered in order, and kept until every cursor has passed them.
type removals struct {
	kept  []Removal
	first uint64 // the number of kept[0]
}

func (r *removals) end() uint64 { return r.first + uint64(len(r.kept)) }

// Remove records that the entry left the group. readers are the cursors of the members who must be told,
// and every cursor that still has removals to read.
func (b *Board) Remove(id codec.StateID, group codec.Group, readers []*Cursor) {
	if len(readers) == 0 {
		return
	}
	for _, c := range readers {
		if c.removalsLeft == 0 {
			c.nextRemoval = b.removals.end()
		}
		c.removalsLeft++
	}
	b.Account.Add(removalCost)
	b.removals.kept = append(b.removals.kept, Removal{ID: id, Group: group, unread: int32(len(readers))})
}

// NextRemoval returns the oldest removal that the cursor has not read. It must have one.
func (b *Board) NextRemoval(c *Cursor) Removal {
	r := &b.removals
	read := &r.kept[c.nextRemoval-r.first]
	read.unread--
	removal := *read
	c.nextRemoval++
	c.removalsLeft--
	for len(r.kept) > 0 && r.kept[0].unread == 0 {
		r.kept = r.kept[1:]
		r.first++
		b.Account.Add(-removalCost)
	}
	if len(r.kept) == 0 {
		r.kept = nil
	}
	return removal
}

// Abandon lets go of the removals that the cursor has not read.
func (b *Board) Abandon(c *Cursor) {
	for c.removalsLeft > 0 {
		b.NextRemoval(c)
	}
}
