package engine

import (
	"cmp"
	"slices"
	"sync/atomic"

	"github.com/tickrelay/tickrelay/internal/session"
	"github.com/tickrelay/tickrelay/relay/internal/meter"
	"github.com/tickrelay/tickrelay/relay/internal/sched"
	"github.com/tickrelay/tickrelay/relay/internal/transport"
)

// worker is a scheduler's worker, with the tools that its cells use in turn.
type worker struct {
	*sched.Worker
	shared   *shared
	counters meter.Counters
	sender   sender
	receiver receiver

	load  atomic.Int64 // rooms and seats
	turns atomic.Int64 // for the phase of its next room
}

// sender is what a session needs to seal and send.
type sender struct {
	output  transport.Output
	writer  session.Writer
	scratch []byte
}

func newWorker(s *shared, index int) *worker {
	w := &worker{shared: s}
	w.Worker = sched.NewWorker(s.Clock, w)
	w.sender.output = transport.NewOutput(s.Listener, &w.counters, s.Trace)
	w.sender.writer.Output = &w.sender.output
	w.turns.Store(int64(index)) // so that the first rooms of different workers do not all tick at once
	return w
}

// Read implements [sched.IO].
func (w *worker) Read() {
	w.shared.Listener.Drain()
	w.shared.readers.read()
}

// Send implements [sched.IO].
func (w *worker) Send() { w.sender.output.Flush() }

func (w *worker) nextTurn() int { return int(w.turns.Add(1) - 1) }

type workers []*worker

// lightest returns the least loaded of the workers that keep up, or of all if none does.
func (all workers) lightest() *worker {
	return slices.MinFunc(all, func(a, b *worker) int {
		switch aBehind, bBehind := a.Behind(), b.Behind(); {
		case aBehind == bBehind:
			return cmp.Compare(a.load.Load(), b.load.Load())
		case aBehind:
			return 1
		}
		return -1
	})
}
