package engine

import "sync"

// mailbox hands items from any goroutine to one worker, in order. Whoever puts them bounds their number.
type mailbox[T any] struct {
	mu     sync.Mutex
	posted []T

	collected []T // belongs to the worker
}

func (m *mailbox[T]) put(item T) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.posted = append(m.posted, item)
}

// collect makes ready what has been put so far. The worker has taken all that was ready before.
func (m *mailbox[T]) collect() {
	m.mu.Lock()
	m.collected, m.posted = m.posted, nil
	m.mu.Unlock()
}

// isEmpty reports whether nothing has been put since the last collect.
func (m *mailbox[T]) isEmpty() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.posted) == 0
}

func (m *mailbox[T]) ready() bool { return len(m.collected) > 0 }

func (m *mailbox[T]) next() T {
	item := m.collected[0]
	clear(m.collected[:1])
	m.collected = m.collected[1:]
	if len(m.collected) == 0 {
		m.collected = nil
	}
	return item
}
