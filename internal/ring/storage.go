package ring

import (
	"sync"

	"github.com/tickrelay/tickrelay/internal/prefetch"
)

const (
	initialSlots = 32
	initialBytes = 4 << 10
	// maxPooledBytes keeps what a burst has grown from being passed around among quiet rooms.
	maxPooledBytes = 512 << 10
)

// idleStorage holds what empty rings have given back.
var idleStorage sync.Pool

type slot[T any] struct {
	tag T
	end uint64
	len uint32
}

// storage has lengths that are powers of two.
type storage[T any] struct {
	slots []slot[T]
	bytes []byte
}

func takeStorage[T any]() *storage[T] {
	if s, ok := idleStorage.Get().(*storage[T]); ok {
		s.prefetchStart()
		return s
	}
	return &storage[T]{make([]slot[T], initialSlots), make([]byte, initialBytes)}
}

// prefetchStart asks for as much as one tick of a small room fills.
func (s *storage[T]) prefetchStart() {
	const slots, bytes = 8, 384
	prefetch.Slice(s.slots[:slots])
	prefetch.Slice(s.bytes[:bytes])
}

func (s *storage[T]) giveBack() {
	if len(s.bytes) <= maxPooledBytes {
		idleStorage.Put(s)
	}
}

func (s *storage[T]) slot(n uint64) *slot[T] { return &s.slots[n&uint64(len(s.slots)-1)] }

func (s *storage[T]) data(of *slot[T]) []byte {
	return s.bytes[(of.end-uint64(of.len))&uint64(len(s.bytes)-1):][:of.len]
}

// grown returns a larger copy of the slots from head to tail. The original stays as it is, since a
// drain may be reading it.
func (s *storage[T]) grown(head, tail uint64, moreSlots, moreBytes bool) *storage[T] {
	slotCount, byteCount := len(s.slots), len(s.bytes)
	if moreSlots {
		slotCount *= 2
	}
	if moreBytes {
		byteCount *= 2
	}
	larger := &storage[T]{make([]slot[T], slotCount), make([]byte, byteCount)}
	for n := head; n < tail; n++ {
		*larger.slot(n) = *s.slot(n)
		copy(larger.data(s.slot(n)), s.data(s.slot(n)))
	}
	return larger
}
