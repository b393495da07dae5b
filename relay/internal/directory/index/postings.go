package index

import (
	"hash/maphash"
	"math/bits"
	"slices"
)

// word says which rooms of a block have a term. At least one does.
type word struct {
	block *block
	rooms uint64
}

// posting holds the rooms that have a term, in the order of their blocks.
type posting []word

func postingOf(e *entry) posting { return posting{{e.block, e.mask()}} }

func (p posting) search(rank int) (i int, found bool) {
	return slices.BinarySearchFunc(p, rank, func(w word, rank int) int { return w.block.rank - rank })
}

func (p posting) with(e *entry) posting {
	i, found := p.search(e.block.rank)
	if !found {
		p = slices.Insert(p, i, word{block: e.block})
	}
	p[i].rooms |= e.mask()
	return p
}

func (p posting) without(e *entry) posting {
	i, found := p.search(e.block.rank)
	if !found {
		return p
	}
	p[i].rooms &^= e.mask()
	if p[i].rooms == 0 {
		p = slices.Delete(p, i, i+1)
	}
	// A term that was common once must not keep its memory.
	const mostSlack = 4
	if cap(p) > mostSlack*len(p) {
		p = slices.Clone(p)
	}
	return p
}

// postings finds the rooms that have a term. It knows a term by a hash of 64 bits, and so holds no text.
// The seed is secret, so nobody can make two terms collide, and chance does not within a relay's life.
type postings struct {
	seed maphash.Seed
	// Most terms are a value that only one room has. Those cost a pointer instead of a posting.
	lone   map[uint64]*entry
	shared map[uint64]posting
}

func newPostings() postings {
	return postings{seed: maphash.MakeSeed(), lone: map[uint64]*entry{}, shared: map[uint64]posting{}}
}

func (p *postings) hash(t term) uint64 { return maphash.Comparable(p.seed, t) }

// of returns the term's posting, which is valid until the next change.
func (p *postings) of(t term) posting {
	hash := p.hash(t)
	if e := p.lone[hash]; e != nil {
		return postingOf(e)
	}
	return p.shared[hash]
}

func (p *postings) has(t term) bool {
	hash := p.hash(t)
	return p.lone[hash] != nil || p.shared[hash] != nil
}

// onlyRoomWith returns nil unless exactly one room has the term.
func (p *postings) onlyRoomWith(t term) *entry { return p.lone[p.hash(t)] }

func (p *postings) add(t term, e *entry) {
	hash := p.hash(t)
	if rooms := p.shared[hash]; rooms != nil {
		p.shared[hash] = rooms.with(e)
	} else if other := p.lone[hash]; other != nil {
		delete(p.lone, hash)
		p.shared[hash] = postingOf(other).with(e)
	} else {
		p.lone[hash] = e
	}
}

func (p *postings) remove(t term, e *entry) {
	hash := p.hash(t)
	rooms := p.shared[hash]
	if rooms == nil {
		delete(p.lone, hash)
		return
	}
	rooms = rooms.without(e)
	if len(rooms) == 1 && bits.OnesCount64(rooms[0].rooms) == 1 {
		delete(p.shared, hash)
		p.lone[hash] = rooms[0].block.withBit(rooms[0].rooms)
	} else {
		p.shared[hash] = rooms
	}
}
