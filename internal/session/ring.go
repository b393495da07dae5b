package session

// ring is a queue whose items keep their numbers as it moves on.
type ring[T any] struct {
	items       []T // the length is a power of two
	first, next uint64
}

func (r *ring[T]) len() int { return int(r.next - r.first) }

func (r *ring[T]) at(n uint64) *T { return &r.items[n&uint64(len(r.items)-1)] }

func (r *ring[T]) push(item T) *T {
	if r.len() == len(r.items) {
		grown := ring[T]{make([]T, max(4, 2*len(r.items))), r.first, r.next}
		for n := r.first; n < r.next; n++ {
			*grown.at(n) = *r.at(n)
		}
		*r = grown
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

func (r *ring[T]) trim() {
	if r.len() == 0 {
		r.items = nil
	}
}
