// Package ring is the bounded ring buffer of datagrams between a socket's loop and a room's worker.
package ring

import (
	"sync"
	"sync/atomic"
)

const (
	// slotCost is counted with each datagram, so that empty ones are bounded too.
	slotCost = 64
	// chargeStep keeps most pushes away from the account, which all cores share.
	chargeStep = 4 << 10
)

// Ring holds datagrams, each with a tag. Any goroutine may push, and one at a time drains. It grows to
// its load and then allocates nothing. The zero value is empty, and charges nobody.
type Ring[T any] struct {
	// Account, if it is set before the first push, is charged for what waits, rounded down to 4 KiB.
	Account *atomic.Int64

	mu      sync.Mutex
	storage *storage[T] // nil while the ring is empty
	head    uint64      // the oldest slot
	tail    uint64      // the next slot
	read    uint64      // bytes
	written uint64
	charged int64
}

// Push copies data in, unless more than limit bytes wait already. A caller gives a lower limit to those
// who have used their share. data is at most 2 KiB.
func (r *Ring[T]) Push(tag T, data []byte, limit int) (ok, wasEmpty bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	waiting := r.waiting()
	if waiting > int64(limit) {
		return false, false
	}
	if needed := waiting + int64(len(data)) + slotCost; needed >= r.charged+chargeStep {
		r.chargeFor(needed)
	}
	end := r.makeRoom(uint64(len(data)))
	place := r.storage.slot(r.tail)
	*place = slot[T]{tag, end, uint32(len(data))}
	copy(r.storage.data(place), data)
	r.tail++
	r.written = end
	return true, r.tail-r.head == 1
}

func (r *Ring[T]) waiting() int64 { return int64(r.written - r.read + slotCost*(r.tail-r.head)) }

func (r *Ring[T]) chargeFor(bytes int64) {
	charge := bytes / chargeStep * chargeStep
	if r.Account != nil {
		r.Account.Add(charge - r.charged)
	}
	r.charged = charge
}

// makeRoom returns where a datagram of this size will end.
func (r *Ring[T]) makeRoom(size uint64) (end uint64) {
	if r.storage == nil {
		r.storage = takeStorage[T]()
	}
	for {
		start := r.written
		capacity := uint64(len(r.storage.bytes))
		if untilEnd := capacity - start&(capacity-1); untilEnd < size {
			start += untilEnd // a datagram is never split
		}
		slotsFull := r.tail-r.head == uint64(len(r.storage.slots))
		bytesFull := start+size-r.read > capacity
		if !slotsFull && !bytesFull {
			return start + size
		}
		r.storage = r.storage.grown(r.head, r.tail, slotsFull, bytesFull)
	}
}

// Drain calls each for what was pushed before the call, in order, until each returns false: that
// datagram is the last to be taken. It holds no lock meanwhile. The tag and the data are borrowed, and
// must not be changed. Drain reports whether anything still waits; if not, the ring gives back its memory.
func (r *Ring[T]) Drain(each func(tag *T, data []byte) (goOn bool)) (more bool) {
	r.mu.Lock()
	s, head, tail := r.storage, r.head, r.tail
	r.mu.Unlock()
	if head == tail {
		return false
	}
	s.prefetchStart()
	next := head
	for goOn := true; goOn && next < tail; next++ {
		goOn = each(&s.slot(next).tag, s.data(s.slot(next)))
	}
	return r.discardUpTo(next)
}

func (r *Ring[T]) discardUpTo(next uint64) (more bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.read = r.storage.slot(next - 1).end
	for ; r.head < next; r.head++ {
		*r.storage.slot(r.head) = slot[T]{}
	}
	r.chargeFor(r.waiting())
	if r.head < r.tail {
		return true
	}
	r.storage.giveBack()
	r.storage = nil
	r.head, r.tail, r.read, r.written = 0, 0, 0, 0
	return false
}
