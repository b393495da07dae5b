package relay

import (
	"container/heap"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tickrelay/tickrelay/internal/session"
	"github.com/tickrelay/tickrelay/relay/internal/meter"
)

// worker runs cells at their deadlines. It alone touches their rooms, and seals for their sessions.
type worker struct {
	server   *Server
	index    int
	load     atomic.Int64 // rooms and seats
	placed   int          // rooms so far; belongs to the directory's lock
	writer   session.Writer
	output   output
	counters meter.Counters
	handler  packetHandler
	scratch  []byte

	mu       sync.Mutex
	due      cellHeap
	sleeping time.Duration // until when; 0 while it runs
	alarm    alarm
}

func newWorker(s *Server, index int) *worker {
	w := &worker{server: s, index: index}
	w.output.init(s)
	w.writer.Output = &w.output
	return w
}

// wake makes sure that the cell has a pass no later than at.
func (w *worker) wake(c *cell, at time.Duration) {
	if at >= time.Duration(c.due.Load()) {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if at >= time.Duration(c.due.Load()) {
		return
	}
	if c.due.Store(int64(at)); c.heapIndex < 0 {
		heap.Push(&w.due, c)
	} else {
		heap.Fix(&w.due, c.heapIndex)
	}
	if at < w.sleeping {
		w.sleeping = at
		w.alarm.set(at - w.server.now())
	}
}

func (w *worker) takeDue(now time.Duration) *cell {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.due) == 0 || time.Duration(w.due[0].due.Load()) > now {
		return nil
	}
	c := heap.Pop(&w.due).(*cell)
	c.due.Store(int64(session.Never))
	return c
}

// deadline returns when the next cell is due. The caller holds the lock.
func (w *worker) deadline() time.Duration {
	if len(w.due) == 0 {
		return session.Never
	}
	return time.Duration(w.due[0].due.Load())
}

// run gives a pass to every cell that is due at its start.
func (w *worker) run() { w.runDueBy(w.server.now()) }

func (w *worker) runDueBy(due time.Duration) {
	s := w.server
	s.listener.Drain()
	for now := s.now(); ; {
		c := w.takeDue(due)
		if c == nil {
			break
		}
		began, ticked := now, c.pass(now)
		if now = s.now(); ticked {
			w.counters.TickDuration.Add(now - began)
		}
	}
	w.output.flush(&w.counters)
}

func (w *worker) loop(stop <-chan struct{}) {
	w.alarm.open(stop)
	for {
		w.run()
		w.mu.Lock()
		w.sleeping = w.deadline()
		w.alarm.set(w.sleeping - w.server.now())
		w.mu.Unlock()
		awake := w.alarm.wait()
		w.mu.Lock()
		w.sleeping = 0
		w.mu.Unlock()
		if !awake {
			w.runDueBy(w.server.now() + promptSpacing) // whatever was posted before the stop
			return
		}
	}
}

// alarm is a timer that another goroutine can bring forward without waking the sleeper.
type alarm struct {
	timer *time.Timer
	stop  <-chan struct{}
}

func (a *alarm) open(stop <-chan struct{}) { a.timer, a.stop = time.NewTimer(time.Hour), stop }

func (a *alarm) set(after time.Duration) { a.timer.Reset(min(after, time.Hour)) }

func (a *alarm) wait() bool {
	select {
	case <-a.timer.C:
		return true
	case <-a.stop:
		return false
	}
}

type cellHeap []*cell

func (h cellHeap) Len() int           { return len(h) }
func (h cellHeap) Less(i, j int) bool { return h[i].due.Load() < h[j].due.Load() }

func (h cellHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].heapIndex, h[j].heapIndex = i, j
}

func (h *cellHeap) Push(c any) {
	c.(*cell).heapIndex = len(*h)
	*h = append(*h, c.(*cell))
}

func (h *cellHeap) Pop() any {
	last := len(*h) - 1
	c := (*h)[last]
	(*h)[last], *h, c.heapIndex = nil, (*h)[:last], -1
	return c
}
