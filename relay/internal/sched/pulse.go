package sched

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// BeatInterval is how often something must call [Pulse.Beat] in a process that runs.
	BeatInterval = 250 * time.Millisecond
	// shortestPause leaves room for a beat that is merely late.
	shortestPause = 400 * time.Millisecond
	// beatGrain keeps most beats from writing to memory that all cores read.
	beatGrain = 50 * time.Millisecond
	// maxPauses bounds the record. Older ones still count in the total.
	maxPauses = 64
)

// Pulse notices when the process did not run: it was stopped, or its machine was suspended or moved.
// It is safe for concurrent use, and the zero value is ready.
type Pulse struct {
	lastBeat atomic.Int64
	pauses   atomic.Pointer[Pauses]
	mu       sync.Mutex // for writing both
}

// Beat notes that the process runs, and returns its pauses, including one that has only just ended.
func (p *Pulse) Beat(now time.Duration) Pauses {
	if now-time.Duration(p.lastBeat.Load()) >= beatGrain {
		p.advance(now)
	}
	return p.known()
}

func (p *Pulse) known() Pauses {
	if pauses := p.pauses.Load(); pauses != nil {
		return *pauses
	}
	return nil
}

func (p *Pulse) advance(now time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := time.Duration(p.lastBeat.Load())
	if last != 0 && now-last >= shortestPause {
		known := p.known()
		kept := slices.Clone(known[max(0, len(known)+1-maxPauses):])
		kept = append(kept, pause{from: last, until: now, total: known.total() + now - last})
		p.pauses.Store(&kept)
	}
	p.lastBeat.Store(int64(max(last, now)))
}

type pause struct {
	from, until time.Duration
	total       time.Duration // of this pause and all before it
}

// Pauses converts between real time and running time, which stands still during a pause. It never changes.
type Pauses []pause

func (p Pauses) total() time.Duration {
	if len(p) == 0 {
		return 0
	}
	return p[len(p)-1].total
}

// Running returns the running time at a real time.
func (p Pauses) Running(at time.Duration) time.Duration {
	for i := len(p) - 1; i >= 0; i-- {
		if at >= p[i].from {
			return max(at, p[i].until) - p[i].total
		}
	}
	if len(p) == 0 {
		return at
	}
	forgotten := p[0].total - (p[0].until - p[0].from)
	return at - forgotten
}

// Real returns when a running time will come, if there is no further pause.
func (p Pauses) Real(running time.Duration) time.Duration { return running + p.total() }
