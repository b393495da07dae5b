package ingress

import "sync"

// Table finds sessions by connection ID. It is safe for concurrent use, and the zero value is empty.
type Table struct {
	shards [64]shard
}

type shard struct {
	mu   sync.RWMutex
	byID map[uint64]*Inlet
	_    [32]byte // a cache line each
}

func (t *Table) shard(id uint64) *shard { return &t.shards[id%uint64(len(t.shards))] }

func (t *Table) find(id uint64) *Inlet {
	s := t.shard(id)
	s.mu.RLock()
	inlet := s.byID[id]
	s.mu.RUnlock()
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
	delete(s.byID, id)
}
