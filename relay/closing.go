package relay

import (
	"time"

	"github.com/tickrelay/tickrelay/backpressure"
	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/session"
	"github.com/tickrelay/tickrelay/relay/internal/meter"
)

const (
	// closeLinger is how long a closed session still answers with its reason. After that a client gets a reset.
	closeLinger = 3 * time.Second
	closeCopies = 2
	// lastCloseCopies is for a shutdown, after which nobody is there to repeat a close that was lost.
	lastCloseCopies = 10
	// greetingTimeout is for a client's connect request to arrive.
	greetingTimeout = 10 * time.Second
	laggingAge      = time.Second
)

// close ends the session now. It must not be called while the session's packet is being handled.
func (s *Session) close(now time.Duration, reason *codec.Error) {
	if s.phase >= closed {
		return
	}
	s.stopServing(now, reason.Reason, false)
	s.publishStats(now)
	s.conn.Release()
	s.meter(0)
	s.phase, s.rare.reason, s.rare.until, s.rare.echoes, s.due = closed, reason, now+closeLinger, closeCopies, now
	if reason.Reason == codec.Shutdown {
		s.rare.echoes = lastCloseCopies
	}
	server := s.server
	server.sessions.unregister(s)
	server.closes.Add(reason.Reason)
	event := server.log.Debug()
	if reason.Reason != codec.Left && reason.Reason != codec.Shutdown && reason.Reason != codec.Redirected {
		event = server.noisy.Info()
	}
	event.Stringer("address", s.path.Remote).Str("name", s.identity.name).
		Str("reason", string(reason.Reason)).Str("detail", reason.Detail).Msg("session closed")
}

// closeAfterDrain takes the session out of its room, and closes it when the client has its reliable data.
func (s *Session) closeAfterDrain(now time.Duration, reason *codec.Error, linger time.Duration) {
	switch s.phase {
	case greeting, active:
		if s.member != nil {
			s.home.Load().room.sim.Flush(now)
		}
		s.stopServing(now, reason.Reason, true)
		s.phase, s.rare.reason, s.rare.until, s.due = draining, reason, now+linger, now
	case draining:
		s.rare.until = min(s.rare.until, now+linger)
	}
}

func (s *Session) stopServing(now time.Duration, reason codec.Reason, keepReliable bool) {
	s.unseat(now, reason, keepReliable)
	rare := s.pending()
	if rare.cancel != nil {
		rare.cancel()
	}
	if rare.seat != nil {
		rare.seat.release()
	}
	rare.seat, rare.deferred = nil, nil
}

func (s *Session) redirect(now time.Duration, message *codec.Control) {
	if s.phase < draining {
		s.closeAfterDrain(now, &codec.Error{Reason: codec.Redirected}, farewellLinger)
		s.tell(now, message, backpressure.Drain|backpressure.Barrier)
	}
}

// check enforces the limits that need no haste, and returns when it must run again if nothing happens.
func (s *Session) check(now time.Duration) time.Duration {
	if s.phase >= closed {
		return session.Never
	}
	config, silence := &s.server.config, now-s.heard
	stats := s.publishStats(now)
	var reason *codec.Error
	switch {
	case silence >= config.SeatTimeout || s.conn.Exhausted():
		reason = codec.Timeout.With("nothing heard from the client for %v", silence.Round(time.Second))
	case s.phase == greeting && now-s.began >= greetingTimeout+config.HookTimeout:
		reason = codec.Timeout.With("the client did not connect in time")
	case stats.Backlog > config.MaxBacklog:
		reason = codec.TooSlow.With("%d bytes of reliable data wait for the client, and the limit is %d", stats.Backlog, config.MaxBacklog)
	case stats.QueueAge > config.MaxBacklogAge:
		reason = codec.TooSlow.With("reliable data has waited for the client for over %v", config.MaxBacklogAge)
	case s.member != nil && s.member.HoldsBackOthers():
		reason = codec.TooSlow.With("the client held back traffic meant for others too, for over 10 s in a minute")
	}
	if reason != nil {
		s.close(now, reason)
		return session.Never
	}
	s.conn.Trim()
	if rare := s.rare; rare != nil && s.phase == active && rare.cancel == nil && rare.seat == nil && rare.probe == nil && len(rare.deferred) == 0 {
		s.rare = nil
	}
	next := s.heard + config.SeatTimeout
	if s.member != nil {
		r := s.home.Load().room
		if away := silence >= config.AwayAfter; !away {
			next = min(next, s.heard+config.AwayAfter)
		} else if !s.member.Away() {
			r.sim.SetAway(now, s.member, true)
			r.changed()
		}
		s.noteLag(r, stats.DropRate > 0 || stats.QueueAge > laggingAge)
	}
	if stats.Backlog > 0 || s.lagging || s.phase == greeting {
		next = min(next, now+sweepInterval)
	}
	return next
}

func (s *Session) noteLag(r *Room, lagging bool) {
	if hook := s.server.config.Hooks.OnBackpressure; hook != nil && lagging != s.lagging {
		r.observe("OnBackpressure", func() { hook(r, Member{s.member.ID(), s}, lagging) })
	}
	s.lagging = lagging
}

func (s *Session) meter(held int) {
	if held != int(s.metered) {
		s.server.buffered.Account().Add(int64(held) - int64(s.metered))
		s.metered = int32(held)
	}
}

func (s *Session) publishStats(now time.Duration) (stats SessionStats) {
	link, queue := s.conn.Stats(), s.conn.Queue.Stats()
	stats = SessionStats{
		RTT: link.RTT, Jitter: link.Jitter, Loss: link.Loss, UploadLoss: link.ReceiveLoss, Silence: now - s.heard,
		SendBudget: s.conn.Rate(), UnreliableQueued: queue.Unreliable, StateQueued: queue.StateKeys, Held: s.conn.Held(),
		BytesSent: link.BytesSent, BytesReceived: link.BytesReceived, Resends: link.Resent, Stale: queue.Stale, Superseded: queue.Superseded,
	}
	stats.Backlog, stats.QueueAge = s.conn.Queue.Backlog(now)
	s.meter(stats.Held)
	if s.member != nil {
		stats.Held += s.member.Waiting()
	}
	old, counters := &s.stats, &s.home.Load().worker.counters
	drops := stats.Stale + stats.Superseded - old.Stale - old.Superseded
	stats.DropRate = float32(float64(drops) / max(now-s.published, sweepInterval).Seconds())
	s.published = now
	counters.Drop(meter.Stale, stats.Stale-old.Stale)
	counters.Drop(meter.Superseded, stats.Superseded-old.Superseded)
	if stats.Resends > old.Resends {
		counters.Resends.Add(stats.Resends - old.Resends)
	}
	if stats.RTT != old.RTT || stats.Backlog > 0 {
		counters.RoundTrip.Add(stats.RTT)
		counters.QueueAge.Add(stats.QueueAge)
	}
	s.mu.Lock()
	s.stats = stats
	s.mu.Unlock()
	return stats
}
