package engine

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tickrelay/tickrelay/internal/session"
	"github.com/tickrelay/tickrelay/relay/internal/framing"
	"github.com/tickrelay/tickrelay/relay/internal/meter"
	"github.com/tickrelay/tickrelay/relay/internal/sched"
	"github.com/tickrelay/tickrelay/relay/internal/transport"
)

// lightLoad is the seats of small rooms that a worker serves in two slices.
const lightLoad = 640

// worker is a scheduler's worker, with the tools that its cells use in turn.
type worker struct {
	*sched.Worker
	index      int
	ringOffset time.Duration // of its passes between ticks
	grids      sched.Grids   // of its rooms
	shared     *shared
	counters   meter.Counters
	sender     sender
	receiver   receiver
	transcoder framing.Transcoder

	load  atomic.Int64 // rooms and seats
	rooms atomic.Int64
}

// sender is what a session needs to seal and send.
type sender struct {
	output  transport.Output
	writer  session.Writer
	scratch []byte
}

func newWorker(s *shared, index int) *worker {
	w := &worker{index: index, shared: s, ringOffset: maxRingWait * time.Duration(index) / time.Duration(s.Workers)}
	w.Worker = sched.NewWorker(s.Clock, w)
	w.sender.output = transport.NewOutput(s.Listener, &w.counters, s.Trace)
	w.sender.writer.Output = &w.sender.output
	return w
}

// Read implements [sched.IO].
func (w *worker) Read() {
	w.shared.Listener.Drain(w.index)
	w.shared.readers.read()
}

// Send implements [sched.IO].
func (w *worker) Send() {
	w.sender.output.Flush()
	w.transcoder.Release()
}

// takeRoom returns the grid on which a new room of the worker's ticks.
func (w *worker) takeRoom(tickRate int) sched.Grid {
	load, rooms := w.load.Add(1), w.rooms.Add(1)
	lightlyLoaded := load <= lightLoad && load <= rooms*smallRoom
	return w.grids.Add(sched.Phases(tickRate, w.index, len(w.shared.workers), lightlyLoaded))
}

// takeRunningRoom is takeRoom for a room whose tick 0 was at that time. It moves the room's clock forward onto
// the nearest grid, unless players could notice: then the room's ticks only share no wake-up.
func (w *worker) takeRunningRoom(tickRate int, start time.Duration) (_ sched.Grid, shifted time.Duration) {
	const maxShift = 10 * time.Millisecond
	w.load.Add(1)
	w.rooms.Add(1)
	inPhase := start%time.Second + 2*time.Second // grids repeat each second, and know no time before 0
	shift := func(g sched.Grid) time.Duration { return inPhase - g.TickZero(inPhase) }
	nearest := slices.MinFunc(sched.Phases(tickRate, w.index, len(w.shared.workers), false), func(a, b sched.Grid) int {
		return cmp.Compare(shift(a), shift(b))
	})
	if shift(nearest) <= maxShift {
		start -= shift(nearest)
	}
	return w.grids.Add([]sched.Grid{nearest}), start
}

func (w *worker) releaseRoom(grid sched.Grid) {
	w.load.Add(-1)
	w.rooms.Add(-1)
	w.grids.Remove(grid)
}

// nextRingPass returns the first time after now at which the worker handles the packets that no tick is near for.
// Its cells share that wake-up, and the workers take turns.
func (w *worker) nextRingPass(now time.Duration) time.Duration {
	return (now - w.ringOffset + maxRingWait).Truncate(maxRingWait) + w.ringOffset
}

// Patience returns how long a packet for a session of that worker, or of transport.AnyWorker, may stay unread.
func (e *Engine) Patience(worker int) time.Duration {
	concerned := e.shared.workers
	if worker != transport.AnyWorker {
		concerned = concerned[worker : worker+1]
	}
	now := e.shared.Clock()
	until := now + maxRingWait
	for _, w := range concerned {
		until = min(until, w.grids.NextTick(now))
	}
	return until - now
}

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
