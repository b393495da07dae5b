package ingress

import (
	"sync"
	"sync/atomic"
)

// recentSlots is four times the sessions that a core can serve at 30 Hz, so that few share a slot.
const recentSlots = 1 << 13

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

// warmUp has no effect but on the cache. The compiler keeps its loads, since they are atomic.
func (t *Table) warmUp(id uint64) {
	if inlet := t.recent[id%recentSlots].Load(); inlet != nil && inlet.id == id {
		inlet.Session.Established()
	}
}
