package backpressure

import (
	"sync"

	"github.com/tickrelay/tickrelay/codec"
)

// What one flush reads from the table at most: about a third of a millisecond of work.
const (
	maxEntriesRead = 4096
	maxBytesRead   = 256 << 10
)

// A scratch entry would otherwise be allocated for each read through the interface.
var statePool = sync.Pool{New: func() any { return new(codec.State) }}

// reading encodes entries from the table for one peer alone, within the bounds of one flush.
type reading struct {
	queue          *Queue
	entry          *codec.State
	entries, bytes int
}

func (q *Queue) beginReading() reading {
	return reading{queue: q, entry: statePool.Get().(*codec.State)}
}

func (r *reading) end() {
	*r.entry = codec.State{}
	statePool.Put(r.entry)
}

// mayGoOn reports whether another run may be made. These runs are the one thing that a room holds for each
// member and entry, until they are acknowledged. So when memory is short, a peer gets one at a time.
func (r *reading) mayGoOn() bool {
	if r.queue.footprint.meterIsTight() {
		return r.entries == 0 && !r.queue.awaitsReadRun()
	}
	return r.entries < maxEntriesRead && r.bytes < maxBytesRead
}

func (q *Queue) awaitsReadRun() bool {
	if q.state.phase == syncing {
		_, acknowledged := q.link.Units()
		return acknowledged < q.state.initialUnit
	}
	return q.state.rereadUnderWay
}

// fill returns a run of what next gives, which ends once it has size bytes, and whether next may have more.
func (r *reading) fill(size int, next func(*Queue, *codec.State) bool) (run *codec.Run, more bool) {
	run = codec.NewTickRun(codec.KindState, 0, r.queue.table.Tick())
	for more = true; more && run.Size() < size; {
		more = next(r.queue, r.entry)
		if more {
			run.AppendState(r.entry)
		}
	}
	r.entries += run.Len()
	r.bytes += run.Size()
	if account := r.queue.footprint.meter.Used; account != nil && run.Len() > 0 {
		run.Meter(account)
	}
	return run, more
}
