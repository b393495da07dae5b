package sched

import "time"

// SliceLength is how long one task may keep the others waiting. It is about one tick of a busy room of 128.
const SliceLength = 2 * time.Millisecond

// Effort is a guess at how long a step takes. It decides only how often a slice reads the clock.
type Effort int

// The clock is read after 16 light steps, 8 medium ones, or a heavy one.
const (
	Light  Effort = 1
	Medium Effort = 2
	Heavy  Effort = 16
)

// Slice is the time that one pass may take.
type Slice struct {
	clock   func() time.Duration
	began   time.Duration
	ended   time.Duration // Never until End
	untimed Effort        // since the clock was last read
}

func (s *Slice) begin(now time.Duration) { s.began, s.ended, s.untimed = now, Never, 0 }

// Allows reports whether there is time for one more step. There always is for the first.
func (s *Slice) Allows(step Effort) bool {
	if s.untimed >= Heavy && s.over() {
		return false
	}
	s.untimed += step
	return true
}

// Took adds effort that showed only during a step.
func (s *Slice) Took(effort Effort) { s.untimed += effort }

func (s *Slice) over() bool {
	if s.clock()-s.began >= SliceLength {
		return true
	}
	s.untimed = 0
	return false
}

// End returns how long the pass took. A job that wants to know calls it last.
func (s *Slice) End() time.Duration {
	if s.ended == Never {
		s.ended = s.clock()
	}
	return s.ended - s.began
}
