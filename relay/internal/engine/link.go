package engine

import (
	"io"
	"net/netip"
	"sync"
	"time"

	"github.com/tickrelay/tickrelay/internal/session"
	"github.com/tickrelay/tickrelay/relay/internal/sched"
	"github.com/tickrelay/tickrelay/relay/internal/transport"
)

// link is a session's keys, packet numbers and route. It knows nothing of rooms.
type link struct {
	route route
	probe *probe // nil unless the client seems to have moved
	pings pings
	conn  session.Conn
}

// route is where the client is. The worker alone changes it, and so reads it without the lock.
type route struct {
	mu      sync.Mutex
	current transport.Route
}

func (r *route) is(other *transport.Route) bool {
	r.mu.Lock()
	same := r.current.Same(other)
	r.mu.Unlock()
	return same
}

func (r *route) remote() netip.AddrPort {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.current.Remote
}

func (r *route) set(to transport.Route) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.current = to
}

func (r *route) prefix() netip.Prefix { return transport.PrefixOf(r.current.Remote) }

// flushTimes are the same for all sessions that one pass flushes.
type flushTimes struct {
	now        time.Duration
	roomStart  time.Duration // the time of tick 0
	comingTick time.Duration // Never in a lobby, and right after a tick
}

// flush sends what is due, and returns when to come back.
func (l *link) flush(out *sender, times *flushTimes) (next time.Duration) {
	if l.probe != nil {
		l.challengeIfDue(times.now, out)
	}
	out.output.To = &l.route.current
	l.conn.Begin(times.now, &out.writer)
	if l.pings.waiting() {
		l.pings.answer(&l.conn, out, times)
	}
	ackWaits := l.ackCanRide(times.comingTick)
	if !ackWaits {
		l.conn.AckSoon()
	}
	l.conn.Finish()

	next = onTimerGrid(l.conn.Deadline(times.now))
	if ackWaits && next != sched.Never {
		next = min(next, times.comingTick)
	}
	return next
}

func onTimerGrid(due time.Duration) time.Duration {
	if due == sched.Never {
		return due
	}
	return (due + timerGrid - 1).Truncate(timerGrid)
}

// ackCanRide reports whether an acknowledgement is owed, and the tick comes in time to carry it with its data.
func (l *link) ackCanRide(tick time.Duration) bool {
	if tick == sched.Never || l.conn.AckDue() == session.Never {
		return false
	}
	owedSince := l.conn.AckDue() - session.MaxAckDelay
	return tick <= owedSince+maxRingWait
}

// sendFarewell sends the datagrams that say why the session is closed.
func (l *link) sendFarewell(now time.Duration, out *sender, f *farewell) {
	out.output.To = &l.route.current
	for range f.copies {
		if l.conn.Exhausted() {
			return
		}
		l.conn.Begin(now, &out.writer)
		if f.word != nil {
			l.conn.Signal(session.SignalMoved, f.word)
		} else {
			l.conn.Signal(session.SignalClose, session.AppendClose(out.scratch[:0], f.reason))
		}
		l.conn.End()
	}
}

// noteRoute takes a packet of that size from another route. Only the highest packet starts a probe, so that
// a late one from an old address moves nothing.
func (l *link) noteRoute(a *arrival, size int, random io.Reader) {
	if a.from.Same(&l.route.current) {
		return // it was proven while the packet waited
	}
	if l.probe == nil || !l.probe.route.Same(a.from) {
		if !a.highest {
			return
		}
		l.probe = newProbe(a.from, &l.route.current, random)
	}
	if l.probe != nil {
		l.probe.hear(a.from, size)
	}
}

func (l *link) challengeIfDue(now time.Duration, out *sender) {
	if l.probe.isDue(now) {
		l.probe.noteSent(now)
		out.output.To = &l.probe.route
		l.conn.Challenge(now, &out.writer, l.probe.challenge)
	}
}

// takeResponse moves to the probed route if the client has proven it.
func (l *link) takeResponse(now time.Duration, response []byte) {
	if l.probe == nil || string(response) != string(l.probe.challenge[:]) {
		return
	}
	newAddress := l.probe.route.Remote.Addr() != l.route.current.Remote.Addr()
	l.route.set(l.probe.route)
	l.probe = nil
	l.conn.NewPath(now, newAddress)
}
