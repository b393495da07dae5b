package engine

import (
	"slices"
	"sync"
	"sync/atomic"
)

// readers are the transports besides UDP that may hold back what has arrived, until a worker asks for it.
type readers struct {
	mu  sync.Mutex // for changing the list
	all atomic.Pointer[[]*func()]
}

func (r *readers) list() []*func() {
	if all := r.all.Load(); all != nil {
		return *all
	}
	return nil
}

func (r *readers) read() {
	for _, drain := range r.list() {
		(*drain)()
	}
}

// BeforePasses has each worker call drain before it runs the cells that are due. Several may do so at
// once, and a call may still be under way when remove returns.
func (e *Engine) BeforePasses(drain func()) (remove func()) {
	r := &e.shared.readers
	r.mu.Lock()
	defer r.mu.Unlock()
	r.all.Store(new(append(slices.Clone(r.list()), &drain)))
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.all.Store(new(slices.DeleteFunc(slices.Clone(r.list()), func(other *func()) bool { return other == &drain })))
	}
}
