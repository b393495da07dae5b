package logging

import (
	"bytes"
	"io"
	"sync"
	"sync/atomic"
	"time"
)

// queue stands before a writer that may block. Its Write takes one line, and never waits for that writer.
type queue struct {
	out      io.Writer
	maxBytes int
	// describeGap returns the line that stands in for so many dropped ones.
	describeGap func(lines uint64) []byte
	dropped     *atomic.Uint64
	drained     chan struct{} // closed when the queue is closed and empty

	mu      sync.Mutex
	changed *sync.Cond
	entries []entry
	bytes   int    // in entries, and in the line that is being written
	gap     uint64 // lines dropped since the last entry
	closed  bool
}

type entry struct {
	gapBefore uint64
	line      []byte // nil if nothing has followed the gap
}

func newQueue(out io.Writer, maxBytes int, dropped *atomic.Uint64, describeGap func(lines uint64) []byte) *queue {
	q := &queue{out: out, maxBytes: maxBytes, describeGap: describeGap, dropped: dropped, drained: make(chan struct{})}
	q.changed = sync.NewCond(&q.mu)
	go q.drain()
	return q
}

// Write queues a copy of the line, or drops and counts it.
func (q *queue) Write(line []byte) (int, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.hasRoomFor(len(line)) {
		q.entries = append(q.entries, entry{gapBefore: q.gap, line: bytes.Clone(line)})
		q.bytes += len(line)
		q.gap = 0
	} else {
		q.gap++
		q.dropped.Add(1)
	}
	q.changed.Signal()
	return len(line), nil
}

// hasRoomFor keeps a gap open until the queue is half empty, so that a slow reader gets runs of lines,
// and not a report of a gap before each.
func (q *queue) hasRoomFor(size int) bool {
	if q.gap > 0 && q.bytes > q.maxBytes/2 {
		return false
	}
	return q.bytes+size <= q.maxBytes
}

// close waits until all is written, but not past the deadline.
func (q *queue) close(deadline time.Time) {
	q.mu.Lock()
	q.closed = true
	q.changed.Signal()
	q.mu.Unlock()
	select {
	case <-q.drained:
	case <-time.After(time.Until(deadline)):
	}
}

// drain writes one line at a time, so that lines stay whole on a pipe that others write to.
func (q *queue) drain() {
	defer close(q.drained)
	var unreported uint64
	for {
		next, ok := q.take()
		if !ok {
			return
		}
		unreported += next.gapBefore
		if unreported > 0 && q.put(q.describeGap(unreported)) {
			unreported = 0
		}
		if next.line != nil && !q.put(next.line) {
			unreported++
			q.dropped.Add(1)
		}
		q.release(len(next.line))
	}
}

// take waits for an entry, and reports false when the queue is closed and empty.
func (q *queue) take() (next entry, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.entries) == 0 && q.gap == 0 {
		if q.closed {
			return next, false
		}
		q.changed.Wait()
	}
	if len(q.entries) == 0 {
		next.gapBefore = q.gap
		q.gap = 0
		return next, true
	}
	next = q.entries[0]
	q.entries[0] = entry{}
	q.entries = q.entries[1:]
	return next, true
}

// put reports false if the line is lost, as on a full disk or a pipe that its reader has closed.
func (q *queue) put(line []byte) bool {
	_, err := q.out.Write(line)
	return err == nil
}

func (q *queue) release(size int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.bytes -= size
}
