package ingress

import (
	"sync"
	"sync/atomic"
)

// recentSlots is twice the sessions that a relay has by default, so that few share a slot.
const recentSlots = 1 << 15

// Table finds sessions by connection ID. It is safe for concurrent use, and the zero value is empty.
type Table struct {
	shards [64]shard
	// recent finds most sessions with no lock and one cache miss. A slot is filled and emptied under its
	// session's shard's lock, so none outlives its session.
	recent [recentSlots]atomic.Pointer[Inlet]
}

type shard struct {
	mu   sync.RWMutex
	byID map[uint64]*Inlet
	_    [32]byte // a cache line each
}

func (t *Table) shard(id uint64) *shard { return &t.shards[id%uint64(len(t.shards))] }

func (t *Table) find(id uint64) *Inlet {
	slot := &t.recent[id%recentSlots]
	if inlet := slot.Load(); inlet != nil && inlet.id == id {
		return inlet
	}
	s := t.shard(id)
	s.mu.RLock()
	defer s.mu.RUnlock()
	inlet := s.byID[id]
	if inlet != nil {
		slot.Store(inlet)
	}
	return inlet
}

// Add reports false if the ID is taken.
func (t *Table) Add(id uint64, inlet *Inlet) bool {
	s := t.shard(id)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byID[id] != nil {
		return false
	}
	if s.byID == nil {
		s.byID = map[uint64]*Inlet{}
	}
	s.byID[id] = inlet
	return true
}

// Remove forgets a session. Its packets then count as those of an unknown one.
func (t *Table) Remove(id uint64) {
	s := t.shard(id)
	s.mu.Lock()
	defer s.mu.Unlock()
	t.recent[id%recentSlots].CompareAndSwap(s.byID[id], nil)
	delete(s.byID, id)
}

// guess returns the session that has the ID if it is a recent one, or else any other, or nil.
func (t *Table) guess(id uint64) *Inlet { return t.recent[id%recentSlots].Load() }
