// Package datagram queues datagrams between goroutines, for transports that are streams.
package datagram

import (
	"encoding/binary"
	"iter"
	"sync"
)

// keptBuffer is the largest buffer that a queue keeps between bursts.
const keptBuffer = 32 << 10

// Queue hands datagrams from any goroutine to one reader. When it is full it drops, as a router does.
type Queue struct {
	limit int
	ready chan struct{}

	mu      sync.Mutex
	waiting []byte // each datagram follows its length
	spare   []byte // belongs to the reader
}

// NewQueue returns a queue in which at most limit bytes wait.
func NewQueue(limit int) *Queue { return &Queue{limit: limit, ready: make(chan struct{}, 1)} }

// Push copies a datagram of under 64 KiB, and never blocks.
func (q *Queue) Push(datagram []byte) {
	q.mu.Lock()
	if len(q.waiting)+2+len(datagram) <= q.limit {
		q.waiting = append(binary.LittleEndian.AppendUint16(q.waiting, uint16(len(datagram))), datagram...)
	}
	q.mu.Unlock()
	select {
	case q.ready <- struct{}{}:
	default:
	}
}

// Ready yields a value after each push, or run of pushes.
func (q *Queue) Ready() <-chan struct{} { return q.ready }

// Drain takes all that waits. Each datagram is valid, and may be overwritten, until the next is yielded.
func (q *Queue) Drain() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		q.mu.Lock()
		taken := q.waiting
		q.waiting, q.spare = q.spare[:0], nil
		q.mu.Unlock()
		if cap(taken) <= keptBuffer {
			q.spare = taken
		}
		for len(taken) > 0 {
			end := 2 + int(binary.LittleEndian.Uint16(taken))
			if !yield(taken[2:end:end]) {
				return
			}
			taken = taken[end:]
		}
	}
}
