package sched

import (
	"sync/atomic"
	"time"
)

const (
	// lateAfter is how long a pass may wait for other tasks: most of a tick at 60 Hz. A task's own work
	// does not count, so one that slows only itself makes nobody late.
	lateAfter = 10 * time.Millisecond
	// A worker that idles for a tenth of the time catches up, however its tasks bunch.
	leastIdleShare = 10
	// One pause of the process spoils two samples at most.
	samplesToOverload = 3
	samplesToRecover  = 5
)

// lateness is what a worker has seen since it was last sampled.
type lateness struct {
	passes, late atomic.Int64
	idle         atomic.Int64
	behind       atomic.Bool // at the last sample
}

func (l *lateness) addIdle(d time.Duration) {
	if d > 0 {
		l.idle.Add(int64(d))
	}
}

func (l *lateness) addPass(waited time.Duration) {
	l.passes.Add(1)
	if waited > lateAfter {
		l.late.Add(1)
	}
}

// sample reports whether the worker was behind for the last period: hardly idle, with most passes late.
// So is one that has been stuck in a single pass while others were due.
func (w *Worker) sample(now, period time.Duration) bool {
	l := &w.lateness
	passes, late := l.passes.Swap(0), l.late.Swap(0)
	saturated := time.Duration(l.idle.Swap(0)) < period/leastIdleShare
	stuck := w.Deadline() < now-period
	behind := stuck || saturated && 2*late > passes
	l.behind.Store(behind)
	return behind
}

// Behind reports whether the worker was missing its deadlines when it was last sampled.
func (w *Worker) Behind() bool { return w.lateness.behind.Load() }

// Overload decides whether most of the workers keep missing their deadlines. The zero value says no.
type Overload struct {
	active      atomic.Bool
	lateWorkers atomic.Int64

	// These belong to the caller of Sample.
	sampled  time.Duration
	contrary int // samples in a row that spoke against the verdict
}

// Active reports the verdict. It is safe for concurrent use.
func (o *Overload) Active() bool { return o.active.Load() }

// LateWorkers returns how many workers were behind at the last sample. It is safe for concurrent use.
func (o *Overload) LateWorkers() int { return int(o.lateWorkers.Load()) }

// Sample is called about once a second, and reports whether the verdict changed.
func (o *Overload) Sample(now time.Duration, workers []*Worker) (changed bool) {
	behind := 0
	for _, w := range workers {
		if w.sample(now, now-o.sampled) {
			behind++
		}
	}
	o.sampled = now
	o.lateWorkers.Store(int64(behind))

	overloaded := 2*behind > len(workers)
	if overloaded == o.Active() {
		o.contrary = 0
		return false
	}
	needed := samplesToRecover
	if overloaded {
		needed = samplesToOverload
	}
	o.contrary++
	if o.contrary < needed {
		return false
	}
	o.contrary = 0
	o.active.Store(overloaded)
	return true
}
