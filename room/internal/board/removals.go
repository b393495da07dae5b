package board

import (
	"cmp"
	"slices"

	"github.com/tickrelay/tickrelay/codec"
)

// removalCost is the memory of a removal, in the list and in the map.
const removalCost = 96

// Removal says that an entry left a group: it was deleted, or went to another.
type Removal struct {
	ID    codec.StateID
	Group codec.Group
}

// removals are kept in order until every cursor has passed them. An entry that leaves the same group
// again has only its latest, so going to and fro does not make the list grow.
type removals struct {
	records []removalRecord    // by serial; at most half are vacant
	latest  map[Removal]uint64 // the serial of each record that is not vacant
	serial  uint64
}

type removalRecord struct {
	Removal
	unread int32 // cursors that have yet to pass it; 0 if it is vacant
	serial uint64
}

// from returns the first record with at least this serial that is not vacant. There must be one.
func (r *removals) from(serial uint64) *removalRecord {
	i, _ := slices.BinarySearchFunc(r.records, serial, func(record removalRecord, serial uint64) int { return cmp.Compare(record.serial, serial) })
	for r.records[i].unread == 0 {
		i++
	}
	return &r.records[i]
}

func (b *Board) vacate(record *removalRecord) {
	r := &b.removals
	b.Account.Add(-removalCost)
	record.unread = 0
	delete(r.latest, record.Removal)
	switch {
	case len(r.latest) == 0:
		*r = removals{serial: r.serial}
	case 2*len(r.latest) < len(r.records):
		r.records = slices.DeleteFunc(r.records, func(record removalRecord) bool { return record.unread == 0 })
	}
}

// Remove records that an entry left a group. readers are the cursors of the members who must be told,
// and every cursor that still has removals to read.
func (b *Board) Remove(removal Removal, readers []*Cursor) {
	if len(readers) == 0 {
		return
	}
	r := &b.removals
	r.serial++
	earlier, repeated := r.latest[removal]
	for _, c := range readers {
		if c.removalsLeft == 0 {
			c.nextRemoval = r.serial
		}
		if takesEarliersPlace := repeated && c.nextRemoval <= earlier; !takesEarliersPlace {
			c.removalsLeft++
		}
	}
	if repeated {
		b.vacate(r.from(earlier))
	}
	b.Account.Add(removalCost)
	if r.latest == nil {
		r.latest = map[Removal]uint64{}
	}
	r.latest[removal] = r.serial
	r.records = append(r.records, removalRecord{Removal: removal, unread: int32(len(readers)), serial: r.serial})
}

// NextRemoval returns the oldest removal that the cursor has not read. It must have one.
func (b *Board) NextRemoval(c *Cursor) Removal {
	record := b.removals.from(c.nextRemoval)
	removal := record.Removal
	c.nextRemoval = record.serial + 1
	c.removalsLeft--
	record.unread--
	if record.unread == 0 {
		b.vacate(record)
	}
	return removal
}

// PeekRemovals shows the removals that the cursor has not read, and leaves them so.
func (b *Board) PeekRemovals(c *Cursor, visit func(Removal)) {
	serial := c.nextRemoval
	for range c.removalsLeft {
		record := b.removals.from(serial)
		visit(record.Removal)
		serial = record.serial + 1
	}
}

// Abandon lets go of the removals that the cursor has not read.
func (b *Board) Abandon(c *Cursor) {
	for c.removalsLeft > 0 {
		b.NextRemoval(c)
	}
}
