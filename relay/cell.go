package relay

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tickrelay/tickrelay/internal/session"
	"github.com/tickrelay/tickrelay/room"
)

const (
	// maxRingWait keeps acknowledgements within 40 ms, and still lets a 30 Hz room do with its ticks alone.
	maxRingWait = 36 * time.Millisecond
	// Passes between ticks fall on these grids, so that many cells share one wake-up.
	ringGrid  = 12 * time.Millisecond
	timerGrid = 4 * time.Millisecond
	// promptSpacing bounds the passes that clients can ask for.
	promptSpacing = time.Millisecond
	sweepInterval = 250 * time.Millisecond
)

// cell is what a worker runs: a ring and the sessions whose packets go to it, with a room or as a lobby.
type cell struct {
	worker    *worker
	room      *Room // nil for a lobby
	ring      room.Ring[arrival]
	due       atomic.Int64
	lastPass  atomic.Int64
	heapIndex int // belongs to the worker's lock

	mu       sync.Mutex
	commands []func(now time.Duration)

	// These belong to the worker.
	sessions []*Session
	now      time.Duration
	swept    time.Duration
	sweepBy  time.Duration
	flushAll bool // something may have been queued for anyone
}

func newCell(w *worker, r *Room) *cell {
	c := &cell{worker: w, room: r, heapIndex: -1, sweepBy: session.Never}
	c.due.Store(int64(session.Never))
	return c
}

// nextPass returns by when a packet that arrived at now must be handled.
func (c *cell) nextPass(now time.Duration) time.Duration {
	if c.room != nil {
		if tick := c.room.sim.NextTick(now); tick <= now+maxRingWait {
			return tick
		}
	}
	return (now + maxRingWait).Truncate(ringGrid)
}

func (c *cell) wakeSoon(now time.Duration) {
	c.worker.wake(c, max(now, time.Duration(c.lastPass.Load())+promptSpacing))
}

// post has the worker run a command, after those posted before it.
func (c *cell) post(command func(now time.Duration)) {
	c.mu.Lock()
	c.commands = append(c.commands, command)
	c.mu.Unlock()
	c.wakeSoon(c.worker.server.now())
}

// adopt hands a session over to the cell, and then runs a command there. The caller, its owner until
// now, must not touch it afterwards.
func (c *cell) adopt(s *Session, then func(now time.Duration)) {
	s.settled = false
	c.mu.Lock()
	c.commands = append(c.commands, func(now time.Duration) {
		s.settled, s.due = true, now
		c.sessions, c.sweepBy = append(c.sessions, s), min(c.sweepBy, now+sweepInterval)
		if then != nil {
			then(now)
		}
	})
	s.home.Store(c)
	c.mu.Unlock()
	c.wakeSoon(c.worker.server.now())
}

func (c *cell) runCommands() {
	c.mu.Lock()
	commands := c.commands
	c.commands = nil
	c.mu.Unlock()
	for _, command := range commands {
		command(c.now)
		c.flushAll = c.room != nil
	}
}

func (c *cell) receive(a *arrival, body []byte) {
	s := a.session
	s.inRing.Add(-1)
	if home := s.home.Load(); home != c {
		home.push(*a, body)
		return
	}
	if !s.settled {
		c.runCommands()
	}
	s.handle(c.now, a, body)
}

// pass does all that is due, and reports whether the room ticked.
func (c *cell) pass(now time.Duration) (ticked bool) {
	c.now = now
	c.lastPass.Store(int64(now))
	if c.room != nil {
		c.room.announce()
	}
	c.runCommands()
	next := session.Never
	if c.ring.Drain(c.receive) {
		next = c.nextPass(now)
	}
	if now >= c.sweepBy || now-c.swept >= sweepInterval {
		c.sweep(now)
	}
	if r := c.room; r != nil {
		ticked = r.step(now)
		// A room that is in use keeps its rhythm without being woken for each tick.
		if ticked {
			next = c.nextPass(now)
		}
	}
	all, leaving := c.flushAll || ticked, false
	c.flushAll = false
	for _, s := range c.sessions {
		if all || now >= s.due {
			s.flush(now, ticked)
			leaving = leaving || s.misplaced()
		}
		next = min(next, s.due)
	}
	if leaving {
		c.worker.output.flush(&c.worker.counters) // or the next owner's packets could overtake these
		c.sessions = slices.DeleteFunc(c.sessions, (*Session).moveIfMisplaced)
	}
	if r := c.room; r != nil {
		next = min(next, r.deadline())
	}
	if c.flushAll {
		next = now + promptSpacing
	}
	if len(c.sessions) == 0 {
		c.sessions, c.sweepBy = nil, session.Never
	}
	if next = min(next, c.sweepBy); next != session.Never {
		c.worker.wake(c, max(next, now+1))
	}
	return ticked
}

// sweep does what can wait: timeouts, limits, statistics and giving back memory.
func (c *cell) sweep(now time.Duration) {
	c.swept, c.sweepBy = now, session.Never
	for _, s := range c.sessions {
		c.sweepBy = min(c.sweepBy, s.check(now))
	}
	if c.sweepBy != session.Never {
		c.sweepBy = (c.sweepBy + ringGrid).Truncate(ringGrid)
	}
}
