// Package datagram queues datagrams between goroutines, for transports that are streams.
package datagram

import (
	"encoding/binary"
	"iter"
	"sync"
)

const (
	lengthSize = 2
	// PageSize is the step in which a queue takes memory. It holds four of the largest datagrams.
	PageSize = 4 * (lengthSize + 1200)
)

// page holds datagrams, each after its length.
type page struct {
	next  *page
	used  int
	bytes [PageSize]byte
}

// pages are shared, so that an empty queue holds none.
var pages = sync.Pool{New: func() any { return new(page) }}

// Queue hands datagrams from any goroutine to one reader. When it is full it drops, as a router does.
type Queue struct {
	maxPages int
	ready    chan struct{}

	mu          sync.Mutex
	first, last *page
	pages       int
	closed      bool
}

// NewQueue returns a queue in which at most limit bytes wait.
func NewQueue(limit int) *Queue {
	return &Queue{maxPages: limit / PageSize, ready: make(chan struct{}, 1)}
}

// Push copies a datagram, and never blocks. It returns false if it dropped the datagram for want of room.
func (q *Queue) Push(datagram []byte) bool {
	fitted := q.store(datagram)
	select {
	case q.ready <- struct{}{}:
	default:
	}
	return fitted
}

func (q *Queue) store(datagram []byte) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return true // nobody is left to miss it
	}
	size := lengthSize + len(datagram)
	fitsLastPage := q.last != nil && q.last.used+size <= PageSize
	if size > PageSize || !fitsLastPage && !q.addPage() {
		return false
	}
	free := q.last.bytes[q.last.used:]
	binary.LittleEndian.PutUint16(free, uint16(len(datagram)))
	copy(free[lengthSize:], datagram)
	q.last.used += size
	return true
}

func (q *Queue) addPage() bool {
	if q.first == nil {
		q.first = pages.Get().(*page)
		q.last = q.first
		q.pages = 1
		return true
	}
	if q.pages >= q.maxPages {
		return false
	}
	q.last.next = pages.Get().(*page)
	q.last = q.last.next
	q.pages++
	return true
}

// Ready yields a value after each push, or run of pushes.
func (q *Queue) Ready() <-chan struct{} { return q.ready }

// Drain takes all that waits. Each datagram is valid, and may be overwritten, until the next is yielded.
func (q *Queue) Drain() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		first := q.takePages()
		defer free(first)
		for p := first; p != nil; p = p.next {
			for rest := p.bytes[:p.used]; len(rest) > 0; {
				end := lengthSize + int(binary.LittleEndian.Uint16(rest))
				if !yield(rest[lengthSize:end:end]) {
					return
				}
				rest = rest[end:]
			}
		}
	}
}

// Close discards what waits, and whatever is pushed later.
func (q *Queue) Close() {
	q.mu.Lock()
	q.closed = true
	q.mu.Unlock()
	free(q.takePages())
}

func (q *Queue) takePages() (first *page) {
	q.mu.Lock()
	defer q.mu.Unlock()
	first = q.first
	q.first, q.last = nil, nil
	return first
}

func free(first *page) {
	for p := first; p != nil; {
		next := p.next
		p.next, p.used = nil, 0
		pages.Put(p)
		p = next
	}
}
