package seam

import (
	"sync"
	"time"
)

// Deadline can only come nearer. The zero value is none.
type Deadline struct {
	mu sync.Mutex
	at time.Time
}

// Advance reports whether at is the first deadline, or nearer than the last.
func (d *Deadline) Advance(at time.Time) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.at.IsZero() && !at.Before(d.at) {
		return false
	}
	d.at = at
	return true
}

// Left returns the time until the deadline, if there is one.
func (d *Deadline) Left() (left time.Duration, isSet bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return max(time.Until(d.at), 0), !d.at.IsZero()
}
