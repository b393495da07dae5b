package session

// smallRing is enough for a peer that keeps up with a game.
const smallRing = 64

// ring is a queue whose items keep their numbers as it moves on.
type ring[T any] struct {
	items       []T // the length is a power of two
	first, next uint64
}

func (r *ring[T]) len() int { return int(r.next - r.first) }

func (r *ring[T]) at(n uint64) *T { return &r.items[n&uint64(len(r.items)-1)] }

func (r *ring[T]) isFull() bool { return r.len() == len(r.items) }

func (r *ring[T]) resize(size int) {
	resized := ring[T]{make([]T, size), r.first, r.next}
	for n := r.first; n < r.next; n++ {
		*resized.at(n) = *r.at(n)
	}
	*r = resized
}

// excess returns the slots beyond those of a small ring.
func (r *ring[T]) excess() int { return max(0, len(r.items)-smallRing) }

func (r *ring[T]) push(item T) *T {
	if r.isFull() {
		r.resize(max(4, 2*len(r.items)))
	}
	slot := r.at(r.next)
	*slot = item
	r.next++
	return slot
}

func (r *ring[T]) pop() (item T) {
	slot := r.at(r.first)
	item, *slot = *slot, item
	r.first++
	return item
}

// trim gives back what a burst has left unused, and if the ring is idle and empty, everything.
func (r *ring[T]) trim(idle bool) {
	size := len(r.items)
	for size > smallRing && 4*r.len() < size {
		size /= 2
	}
	if idle && r.len() == 0 {
		r.items = nil
	} else if size < len(r.items) {
		r.resize(size)
	}
}
