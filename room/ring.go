package room

import "sync"

const (
	ringInitialSlots = 32
	ringInitialBytes = 4 << 10
)

// idleRingStorage holds what empty rings have given back.
var idleRingStorage sync.Pool

// Ring is a room's bounded ring buffer of datagrams, each with a tag. Any goroutine may push, and one
// at a time drains. It grows to its load and then allocates nothing. The zero value is empty.
type Ring[T any] struct {
	mu      sync.Mutex
	storage *ringStorage[T]
	head    uint64 // the oldest slot
	tail    uint64 // the next slot
	read    uint64 // bytes
	written uint64
}

type ringSlot[T any] struct {
	tag T
	end uint64
	len uint32
}

// ringStorage has lengths that are powers of two.
type ringStorage[T any] struct {
	slots []ringSlot[T]
	bytes []byte
}

func (s *ringStorage[T]) slot(n uint64) *ringSlot[T] { return &s.slots[n&uint64(len(s.slots)-1)] }

func (s *ringStorage[T]) data(slot *ringSlot[T]) []byte {
	return s.bytes[(slot.end-uint64(slot.len))&uint64(len(s.bytes)-1):][:slot.len]
}

// Push copies data in, unless more than limit bytes wait already. A caller gives a lower limit to those
// who have used their share. data is at most 2 KiB.
func (r *Ring[T]) Push(tag T, data []byte, limit int) (ok, wasEmpty bool) {
	const slotCost = 64
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.written-r.read+slotCost*(r.tail-r.head) > uint64(limit) {
		return false, false
	}
	if r.storage == nil {
		if r.storage, _ = idleRingStorage.Get().(*ringStorage[T]); r.storage == nil {
			r.storage = &ringStorage[T]{make([]ringSlot[T], ringInitialSlots), make([]byte, ringInitialBytes)}
		}
	}
	for {
		s, start := r.storage, r.written
		size := uint64(len(s.bytes))
		if untilEnd := size - start&(size-1); untilEnd < uint64(len(data)) {
			start += untilEnd // a datagram is never split
		}
		end := start + uint64(len(data))
		if slotsFull, bytesFull := r.tail-r.head == uint64(len(s.slots)), end-r.read > size; slotsFull || bytesFull {
			r.grow(slotsFull, bytesFull)
			continue
		}
		slot := s.slot(r.tail)
		*slot = ringSlot[T]{tag, end, uint32(len(data))}
		copy(s.data(slot), data)
		r.tail, r.written = r.tail+1, end
		return true, r.tail-r.head == 1
	}
}

// grow leaves the old storage as it is, since a drain may be reading it.
func (r *Ring[T]) grow(slots, bytes bool) {
	old := r.storage
	slotCount, byteCount := len(old.slots), len(old.bytes)
	if slots {
		slotCount *= 2
	}
	if bytes {
		byteCount *= 2
	}
	r.storage = &ringStorage[T]{make([]ringSlot[T], slotCount), make([]byte, byteCount)}
	for n := r.head; n < r.tail; n++ {
		*r.storage.slot(n) = *old.slot(n)
		copy(r.storage.data(old.slot(n)), old.data(old.slot(n)))
	}
}

// Drain calls each for what was pushed before the call, in order, and holds no lock meanwhile. The tag
// and the data are borrowed, and must not be changed. Drain reports whether more has been pushed since;
// if not, the ring gives back its memory.
func (r *Ring[T]) Drain(each func(tag *T, data []byte)) (more bool) {
	r.mu.Lock()
	s, head, tail, written := r.storage, r.head, r.tail, r.written
	r.mu.Unlock()
	if head == tail {
		return false
	}
	for n := head; n < tail; n++ {
		each(&s.slot(n).tag, s.data(s.slot(n)))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for n := head; n < tail; n++ {
		*r.storage.slot(n) = ringSlot[T]{}
	}
	if r.head, r.read = tail, written; r.tail > tail {
		return true
	}
	idleRingStorage.Put(r.storage)
	r.storage, r.head, r.tail, r.read, r.written = nil, 0, 0, 0, 0
	return false
}
