package index

import (
	"cmp"
	"math/bits"
	"slices"
	"sort"
	"strings"
)

const (
	// blockSize is the bits of a word.
	blockSize = 64
	// A full block splits in halves, and two neighbours merge when together they have mergeAt rooms. So
	// blocks are a quarter full at least, and many changes lie between a split and a merge.
	mergeAt = blockSize / 2
)

// roomKey orders rooms, so that those of a game, and those with a prefix, lie together.
type roomKey struct{ game, name string }

func (k roomKey) compare(other roomKey) int {
	return cmp.Or(strings.Compare(k.game, other.game), strings.Compare(k.name, other.name))
}

// block holds rooms that are neighbours in the order. Each keeps its bit while others come and go.
type block struct {
	rank    int      // among the blocks
	used    uint64   // the bits that rooms have
	entries []*entry // in order, and never empty
}

// withBit returns the room that has the only bit of the word.
func (b *block) withBit(word uint64) *entry {
	return b.entries[slices.IndexFunc(b.entries, func(e *entry) bool { return e.mask() == word })]
}

// admit gives the room a bit, and posts it under that.
func (b *block) admit(e *entry, p *postings) {
	e.block = b
	e.bit = uint8(bits.TrailingZeros64(^b.used))
	b.used |= e.mask()
	i, _ := slices.BinarySearchFunc(b.entries, e.roomKey, (*entry).compare)
	b.entries = slices.Insert(b.entries, i, e)
	p.addRoom(e)
}

func (b *block) evict(e *entry, p *postings) {
	p.removeRoom(e)
	b.used &^= e.mask()
	i := slices.Index(b.entries, e)
	b.entries = slices.Delete(b.entries, i, i+1)
}

// handOver moves the block's last rooms to another.
func (b *block) handOver(count int, to *block, p *postings) {
	for range count {
		e := b.entries[len(b.entries)-1]
		b.evict(e, p)
		to.admit(e, p)
	}
}

func (e *entry) mask() uint64 { return 1 << e.bit }

// position is a place in the order: a block's rank times blockSize, plus an index into its entries.
type position int

func positionOf(rank, i int) position { return position(rank*blockSize + i) }

func (p position) rank() int { return int(p) / blockSize }

// order holds all rooms by game and name. A block's rank changes when another comes or goes, but two blocks
// never swap, so postings stay sorted.
type order struct{ blocks []*block }

// search returns the position of the first room that is beyond a point, or the end.
func (o *order) search(beyond func(roomKey) bool) position {
	rank := sort.Search(len(o.blocks), func(rank int) bool {
		entries := o.blocks[rank].entries
		return beyond(entries[len(entries)-1].roomKey)
	})
	if rank == len(o.blocks) {
		return positionOf(rank, 0)
	}
	entries := o.blocks[rank].entries
	return positionOf(rank, sort.Search(len(entries), func(i int) bool { return beyond(entries[i].roomKey) }))
}

// from returns the position of the first room that is not before the key.
func (o *order) from(key roomKey) position {
	return o.search(func(k roomKey) bool { return k.compare(key) >= 0 })
}

func (o *order) find(key roomKey) *entry {
	at := o.from(key)
	if at.rank() == len(o.blocks) {
		return nil
	}
	if e := o.blocks[at.rank()].entries[at%blockSize]; e.roomKey == key {
		return e
	}
	return nil
}

func (o *order) insert(e *entry, p *postings) {
	if len(o.blocks) == 0 {
		o.insertBlock(0).admit(e, p)
		return
	}
	b := o.blocks[min(o.from(e.roomKey).rank(), len(o.blocks)-1)]
	b.admit(e, p)
	if len(b.entries) == blockSize {
		b.handOver(blockSize/2, o.insertBlock(b.rank+1), p)
	}
}

func (o *order) remove(e *entry, p *postings) {
	b := e.block
	b.evict(e, p)
	if len(b.entries) == 0 {
		o.removeBlock(b.rank)
		return
	}
	o.mergeIfSparse(b.rank, p)
	o.mergeIfSparse(b.rank-1, p)
}

// mergeIfSparse moves the rooms of the next block into the one of this rank.
func (o *order) mergeIfSparse(rank int, p *postings) {
	if rank < 0 || rank+1 >= len(o.blocks) {
		return
	}
	b, next := o.blocks[rank], o.blocks[rank+1]
	if len(b.entries)+len(next.entries) <= mergeAt {
		next.handOver(len(next.entries), b, p)
		o.removeBlock(next.rank)
	}
}

func (o *order) insertBlock(rank int) *block {
	o.blocks = slices.Insert(o.blocks, rank, &block{})
	o.renumber(rank)
	return o.blocks[rank]
}

func (o *order) removeBlock(rank int) {
	o.blocks = slices.Delete(o.blocks, rank, rank+1)
	o.renumber(rank)
}

func (o *order) renumber(from int) {
	for rank := from; rank < len(o.blocks); rank++ {
		o.blocks[rank].rank = rank
	}
}
