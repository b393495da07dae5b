package relay

import "sync"

// Slot holds a program's own value of type T on each [Room] or [Session]. Declare one as a variable,
// and use it from any goroutine:
//
//	var worlds relay.Slot[*World]
//	worlds.Set(room, newWorld())
type Slot[T any] struct {
	_ byte // distinct variables need distinct addresses
}

// Holder is a *[Room] or a *[Session].
type Holder interface {
	slots() *slots
}

type slots struct {
	mu     sync.Mutex
	values map[any]any
}

func (r *Room) slots() *slots    { return &r.data }
func (s *Session) slots() *slots { return &s.data }

// Get returns the value, or the zero value if none was set.
func (slot *Slot[T]) Get(holder Holder) T {
	held := holder.slots()
	held.mu.Lock()
	defer held.mu.Unlock()
	value, _ := held.values[slot].(T)
	return value
}

// Set stores the value.
func (slot *Slot[T]) Set(holder Holder, value T) {
	held := holder.slots()
	held.mu.Lock()
	defer held.mu.Unlock()
	if held.values == nil {
		held.values = make(map[any]any, 1)
	}
	held.values[slot] = value
}
