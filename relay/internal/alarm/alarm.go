// Package alarm is a timer for a goroutine that sleeps hundreds of times a second.
//
// On Linux it is a timerfd in Go's poller. A time.Timer is rounded to a millisecond, and it also wakes the
// runtime's monitor thread, which then polls for as long as the goroutine works.
package alarm

import (
	"math"
	"sync"
	"sync/atomic"
	"time"
)

// Never is the wait of an alarm that is not to ring.
const Never = time.Duration(math.MaxInt64)

// Alarm wakes one goroutine. Any goroutine may set or close it.
type Alarm struct {
	origin  time.Time
	ringsAt atomic.Int64 // since origin; written under mu

	mu     sync.Mutex
	closed bool
	timer  timer
}

// New returns an alarm that is not set.
func New() (*Alarm, error) {
	a := &Alarm{origin: time.Now()}
	a.ringsAt.Store(int64(Never))
	if err := a.timer.open(a.hasRung); err != nil {
		return nil, err
	}
	return a, nil
}

// Set replaces the time at which it rings. A goroutine that waits is not woken for that.
func (a *Alarm) Set(wait time.Duration) {
	wait = bounded(wait)
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.closed {
		a.ringsAt.Store(int64(time.Since(a.origin) + wait))
		a.timer.set(wait)
	}
}

// bounded avoids 0, which disarms a timer, and a wait whose end would overflow.
func bounded(wait time.Duration) time.Duration {
	const longestWait = 50 * 365 * 24 * time.Hour
	return min(max(wait, 1), longestWait)
}

// Wait returns true once the time that was last set has come, and false once the alarm is closed.
func (a *Alarm) Wait() bool { return a.timer.wait() }

func (a *Alarm) hasRung() bool { return time.Since(a.origin) >= time.Duration(a.ringsAt.Load()) }

// Closed reports whether Close was called.
func (a *Alarm) Closed() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.closed
}

// Close is idempotent.
func (a *Alarm) Close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.closed {
		a.closed = true
		a.timer.close()
	}
}
