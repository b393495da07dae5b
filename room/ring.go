package room

import "github.com/tickrelay/tickrelay/internal/ring"

// Ring is a room's bounded ring buffer of datagrams, each with a tag. Any goroutine may push, and one
// at a time drains. It grows to its load and then allocates nothing. The zero value is empty.
type Ring[T any] struct {
	ring ring.Ring[T]
}

// Push copies data in, unless more than limit bytes wait already. A caller gives a lower limit to those
// who have used their share. data is at most 2 KiB.
func (r *Ring[T]) Push(tag T, data []byte, limit int) (ok, wasEmpty bool) {
	return r.ring.Push(tag, data, limit)
}

// Drain calls each for what was pushed before the call, in order, and holds no lock meanwhile. The tag
// and the data are borrowed, and must not be changed. Drain reports whether more has been pushed since;
// if not, the ring gives back its memory.
func (r *Ring[T]) Drain(each func(tag *T, data []byte)) (more bool) {
	return r.ring.Drain(func(tag *T, data []byte) bool {
		each(tag, data)
		return true
	})
}
