package engine

import (
	"time"

	"github.com/tickrelay/tickrelay/relay/internal/sched"
)

// sweepInterval is how often a busy session gets what can wait.
const sweepInterval = 250 * time.Millisecond

// appointment is when a session needs its cell. A cell keeps these side by side, so that a round touches
// only the sessions that it has work for.
type appointment struct {
	flushAt    time.Duration
	sweepBy    time.Duration
	sweepAfter time.Duration // a session that is in use is swept from then on
	stirred    bool          // it was flushed in some round after its last sweep
}

func (a *appointment) needsSweep(now time.Duration) bool {
	inUse := a.stirred || a.flushAt <= now
	return now >= a.sweepBy || inUse && now >= a.sweepAfter
}

func (a *appointment) noteSwept(now, next time.Duration) {
	a.sweepBy, a.sweepAfter, a.stirred = next, now+sweepInterval, false
	if next != sched.Never {
		a.sweepBy = (next + sweepGrid).Truncate(sweepGrid)
	}
}

// noteFlushed does not count the flush of a sweep's own round as use, or a keepalive would cost two sweeps.
func (a *appointment) noteFlushed(roundBegan, next time.Duration) {
	a.flushAt = next
	a.stirred = a.sweepAfter < roundBegan+sweepInterval
}

// sweepSoon asks for a sweep even if nothing more happens.
func (a *appointment) sweepSoon(now time.Duration) {
	a.sweepBy = min(a.sweepBy, max(now, a.sweepAfter))
}

// appointment is valid until its cell takes or loses a session. The session must be settled there.
func (s *Session) appointment() *appointment { return &s.home.Load().timetable[s.place] }

// flushSoon has the session flushed in the round that is running.
func (s *Session) flushSoon(now time.Duration) {
	if s.phase != gone { // then it has no place, but packets and commands may still find it
		s.appointment().flushAt = now
	}
}

func (c *cell) add(s *Session) {
	s.place = int32(len(c.sessions))
	c.sessions = append(c.sessions, s)
	c.timetable = append(c.timetable, appointment{flushAt: c.now, sweepBy: c.now + sweepInterval})
}

// removeMisplaced hands over the sessions that belong elsewhere. The others keep their order.
func (c *cell) removeMisplaced() {
	kept := 0
	for i, s := range c.sessions {
		if !c.handOverIfMisplaced(s) {
			s.place = int32(kept)
			c.sessions[kept], c.timetable[kept] = s, c.timetable[i]
			kept++
		}
	}
	clear(c.sessions[kept:])
	c.sessions, c.timetable = c.sessions[:kept], c.timetable[:kept]
	if kept == 0 {
		c.sessions, c.timetable = nil, nil
	}
}
