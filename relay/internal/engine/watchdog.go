package engine

import (
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay/internal/sched"
)

const (
	// greetingTimeout is for a client's connect request to arrive.
	greetingTimeout = 10 * time.Second
	// laggingAge is the age of its oldest reliable data at which a member counts as lagging.
	laggingAge = time.Second
	// oldestTicks is the age beyond which the 16 bits of a message's tick would be ambiguous: 3 minutes at 240 Hz.
	oldestTicks = 43_200
)

// watchdog times a session. Its times are running times, so a pause of the relay is nobody's silence.
type watchdog struct {
	began, heard time.Duration
}

func (w *watchdog) start(at time.Duration) { w.began, w.heard = at, at }

func (w *watchdog) hear(at time.Duration) { w.heard = max(w.heard, at) }

// silence is judged at the start of the round, since what came later may still be in the ring.
func (w *watchdog) silence(c *cell) time.Duration {
	return max(0, c.pauses.Running(c.round.began)-w.heard)
}

// silentFor returns the real time at which the silence will have lasted that long.
func (w *watchdog) silentFor(c *cell, d time.Duration) time.Duration {
	return c.pauses.Real(w.heard + d)
}

// noteBack follows a sign of life.
func (s *Session) noteBack(c *cell) {
	if m := s.stay.member; m != nil && m.Away() {
		c.room.setAway(c.now, m, false)
		s.appointment().sweepSoon(c.now)
	}
}

// sweep enforces the limits that need no haste, and returns when it must run again if nothing happens.
func (s *Session) sweep(c *cell) (next time.Duration) {
	if s.phase >= closed {
		return sched.Never
	}
	if s.framed != nil {
		s.framed.listen(c)
	}
	stats := s.publishStats(c)
	if reason := s.brokenLimit(c, &stats); reason != nil {
		s.close(c.now, reason)
		return sched.Never
	}
	s.trim()
	s.meterHeld(c.worker.shared)

	next = s.watchdog.silentFor(c, s.timeout(c))
	if s.stay.member != nil {
		roomPlumbing.Tidy(c.room.logic, c.now)
		s.confirmTicket()
		next = min(next, s.judgeSilence(c, stats.Silence))
		s.noteLag(c.room, stats.DropRate > 0 || stats.QueueAge > laggingAge)
	}
	if stats.Backlog > 0 || s.lagging || s.phase == greeting {
		next = min(next, c.now+sweepInterval)
	}
	return next
}

// timeout returns the silence that ends the session.
func (s *Session) timeout(c *cell) time.Duration {
	if s.stay.member != nil {
		return c.room.seatTimeout()
	}
	return c.worker.shared.SeatTimeout
}

func (c *cell) maxBacklogAge() time.Duration {
	limit := c.worker.shared.MaxBacklogAge
	if c.room != nil {
		limit = min(limit, oldestTicks*time.Second/time.Duration(c.room.entry.Facts().Info.TickRate))
	}
	return limit
}

func (s *Session) trim() {
	if s.framed != nil {
		s.framed.link.Trim()
	} else {
		s.link.conn.Trim()
	}
}

// judgeSilence shows a member as away or as back, and returns when that may change without a packet.
func (s *Session) judgeSilence(c *cell, silence time.Duration) (next time.Duration) {
	awayAfter := c.worker.shared.AwayAfter
	c.room.setAway(c.now, s.stay.member, silence >= awayAfter || s.standIn && s.stay.member.Away())
	switch {
	case silence < awayAfter:
		return s.watchdog.silentFor(c, awayAfter)
	case s.framed != nil:
		return c.now + sweepInterval // a pong wakes nobody
	}
	return sched.Never
}

// earlierBacklogLimit returns what an earlier relay allowed the member, or 0.
func (s *Session) earlierBacklogLimit() int {
	if m := s.stay.member; m != nil && seatOf(m).carrier != nil {
		return seatOf(m).carrier.backlog
	}
	return 0
}

// brokenLimit returns why the session must close, or nil.
func (s *Session) brokenLimit(c *cell, stats *SessionStats) *codec.Error {
	config := &c.worker.shared.Config
	switch {
	case stats.Silence >= s.timeout(c) || s.link.conn.Exhausted():
		return codec.Timeout.With("nothing heard from the client for %v", stats.Silence.Round(time.Second))
	case s.link.conn.PathErr() != nil:
		return s.link.conn.PathErr()
	case s.phase == greeting && c.running()-s.watchdog.began >= greetingTimeout+config.HookTimeout:
		return codec.Timeout.With("the client did not connect in time")
	case stats.Backlog > config.Limits.Backlog && stats.Backlog > s.earlierBacklogLimit():
		return codec.TooSlow.With("%d bytes of reliable data wait for the client, and the limit is %d", stats.Backlog, config.Limits.Backlog)
	case stats.QueueAge > c.maxBacklogAge():
		return codec.TooSlow.With("reliable data has waited for the client for over %v", c.maxBacklogAge())
	case s.stay.member != nil && s.stay.member.HoldsBackOthers():
		return codec.TooSlow.With("the client held back traffic meant for others too, for over 10 s in a minute")
	}
	return nil
}
