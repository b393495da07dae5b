package engine

import (
	"sync"
	"time"

	"github.com/tickrelay/tickrelay/relay/internal/directory"
	"github.com/tickrelay/tickrelay/relay/internal/meter"
)

// SessionStats converts to relay.SessionStats, which describes the fields.
type SessionStats struct {
	RTT, Jitter, QueueAge, Silence                           time.Duration
	Loss, UploadLoss, DropRate                               float32
	DatagramSize                                             int32
	SendBudget, Backlog, UnreliableQueued, StateQueued, Held int
	BytesSent, BytesReceived, Resends, Stale, Superseded     uint64
}

// report is what other goroutines may read of a session. The worker alone changes it, and so reads it
// without the lock.
type report struct {
	mu       sync.Mutex
	identity directory.Identity
	stats    SessionStats
	measured time.Duration
}

func (r *report) readIdentity() directory.Identity {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.identity
}

func (r *report) setIdentity(identity directory.Identity) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.identity = identity
}

// inherit takes who the client is, and the counts that come with its queue.
func (r *report) inherit(former *report) {
	r.mu.Lock()
	defer r.mu.Unlock()
	former.mu.Lock()
	defer former.mu.Unlock()
	r.identity = former.identity
	r.stats.Stale, former.stats.Stale = former.stats.Stale, 0
	r.stats.Superseded, former.stats.Superseded = former.stats.Superseded, 0
}

func (r *report) readStats() SessionStats {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.stats
}

// setStats fills in the drop rate, and adds to the counters what has happened since the last time.
func (r *report) setStats(now time.Duration, stats *SessionStats, counters *meter.Counters) {
	old := &r.stats
	stale, superseded := stats.Stale-old.Stale, stats.Superseded-old.Superseded
	stats.DropRate = float32(float64(stale+superseded) / max(now-r.measured, sweepInterval).Seconds())
	counters.Drop(meter.Stale, stale)
	counters.Drop(meter.Superseded, superseded)
	if stats.Resends > old.Resends {
		counters.Resends.Add(stats.Resends - old.Resends)
	}
	if stats.RTT != old.RTT || stats.Backlog > 0 {
		counters.RoundTrip.Add(stats.RTT)
		counters.QueueAge.Add(stats.QueueAge)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stats, r.measured = *stats, now
}

// MeasureIfQuiet brings the round trips of members with no traffic up to date. That costs each a packet
// each way, so it is done only while somebody looks.
func (r *Room) MeasureIfQuiet() {
	if !r.measuring.CompareAndSwap(false, true) {
		return
	}
	r.cell.post(func(now time.Duration) {
		r.measuring.Store(false)
		for _, s := range r.cell.sessions {
			if s.phase == active && !s.standIn {
				s.measureIfQuiet(now)
			}
		}
	})
}

func (s *Session) measureIfQuiet(now time.Duration) {
	if s.framed != nil {
		s.framed.wire.MeasureIfQuiet(now)
		return
	}
	s.link.conn.MeasureIfQuiet(now)
	s.flushSoon(now)
}

// publishStats measures the session's parts.
func (s *Session) publishStats(c *cell) SessionStats {
	conn := &s.link.conn
	path, queue := conn.Stats(), conn.Queue.Stats()
	backlog, age := conn.Queue.Backlog(c.now)
	stats := SessionStats{
		RTT: path.RTT, Jitter: path.Jitter, Loss: path.Loss, UploadLoss: path.ReceiveLoss, SendBudget: conn.Rate(),
		BytesSent: path.BytesSent, BytesReceived: path.BytesReceived, Resends: path.Resent,
		Silence: s.watchdog.silence(c), Held: s.held(),
		Backlog: backlog, QueueAge: c.running() - c.pauses.Running(c.now-age),
		UnreliableQueued: queue.Unreliable, StateQueued: queue.StateKeys, Stale: queue.Stale, Superseded: queue.Superseded,
	}
	if s.framed != nil {
		s.framed.measure(c.now, &stats)
	} else {
		stats.DatagramSize = int32(conn.DatagramSize())
	}
	if s.stay.member != nil {
		stats.Held += s.stay.member.Waiting()
	}
	s.report.setStats(c.now, &stats, c.counters())
	return stats
}
