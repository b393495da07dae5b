package relay

import (
	"encoding/binary"
	"errors"
	"io"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/session"
	"github.com/tickrelay/tickrelay/relay/internal/meter"
)

// challengeSpacing bounds the challenges to a new address.
const challengeSpacing = 20 * time.Millisecond

// pong is a ping that waits for its answer.
type pong struct {
	arrived time.Duration
	token   uint32
	size    uint16
}

// probe is a new address that is not proven yet. Meanwhile everything else goes to the old one.
type probe struct {
	path      path
	challenge [8]byte
	credit    int // bytes received from it, less bytes sent to it
	sent      time.Duration
	wanted    bool
}

// packetHandler takes what one packet carried. Each worker has one.
type packetHandler struct {
	*Session
	now     time.Duration
	arrival *arrival
}

// errClientClosed is not a fault: it carries the reason that the client gave.
type errClientClosed struct{ reason codec.Reason }

func (e errClientClosed) Error() string { return string(e.reason) }

func (s *Session) handle(now time.Duration, a *arrival, body []byte) {
	s.due = now
	if s.phase >= closed {
		s.pending().echoes = max(s.pending().echoes, 1)
		return
	}
	c := s.home.Load()
	s.heard = max(s.heard, a.at)
	if a.from != nil && !a.from.same(&s.path) {
		s.noteNewPath(a, len(body)+session.MinClientPacket)
	}
	h := &c.worker.handler
	*h = packetHandler{s, now, a}
	err := s.conn.Receive(session.Packet{Body: body, Number: a.number, Flags: a.flags}, a.at, h)
	if *h = (packetHandler{}); err != nil {
		s.fail(now, err)
	} else if s.member != nil && s.member.Away() {
		c.room.sim.SetAway(now, s.member, false)
		c.room.changed()
		c.sweepBy = min(c.sweepBy, now+sweepInterval)
	}
}

func (s *Session) fail(now time.Duration, err error) {
	if goodbye := (errClientClosed{}); errors.As(err, &goodbye) {
		s.close(now, &codec.Error{Reason: goodbye.reason})
		s.phase = gone
		return
	}
	s.close(now, s.server.refusalOf(err))
}

// noteNewPath follows only the highest packet, so that a late one from an old address moves nothing.
func (s *Session) noteNewPath(a *arrival, size int) {
	p := s.pending().probe
	if p == nil || !p.path.same(a.from) {
		if !a.highest {
			return
		}
		p = &probe{path: *a.from}
		if !p.path.Local.IsValid() && p.path.Remote.Addr().Is4() == s.path.Remote.Addr().Is4() {
			p.path.Local = s.path.Local
		}
		if _, err := io.ReadFull(s.server.random, p.challenge[:]); err != nil {
			return
		}
		s.rare.probe = p
	}
	if a.from.Local.IsValid() {
		p.path.Local = a.from.Local
	}
	p.credit, p.wanted = p.credit+size, true
}

func (h *packetHandler) Record(r session.Record) error {
	switch {
	case r.Kind == codec.KindControl && r.Reliable:
		return h.receiveRequest(h.now, r.Body)
	case h.member == nil:
		h.home.Load().worker.counters.Drop(meter.NotInRoom, 1)
		return nil
	}
	return h.home.Load().room.sim.Receive(h.arrival.at, h.member, r.Kind, r.Reliable, r.Order, r.Body)
}

func (h *packetHandler) Signal(signal session.Signal, payload []byte, _ bool) error {
	switch s := h.Session; signal {
	case session.SignalPing:
		if len(payload) >= session.PingTokenSize {
			if s.pong.size > 0 {
				s.pending().pong = s.pong
			}
			s.pong = pong{h.arrival.at, binary.LittleEndian.Uint32(payload), uint16(len(payload))}
		}
	case session.SignalResponse:
		if p := s.pending().probe; p != nil && string(payload) == string(p.challenge[:]) {
			newAddress := p.path.Remote.Addr() != s.path.Remote.Addr()
			s.mu.Lock()
			s.path, s.rare.probe = p.path, nil
			s.mu.Unlock()
			s.conn.NewPath(h.now, newAddress)
		}
	case session.SignalClose:
		// A client cannot make the others believe that it was kicked.
		reason := session.ParseClose(payload).Reason
		if reason != codec.Timeout && reason != codec.TooSlow && reason != codec.ProtocolError && reason != codec.Redirected {
			reason = codec.Left
		}
		return errClientClosed{reason}
	}
	return nil
}

// flush sends what is due, and sets when to come back.
func (s *Session) flush(now time.Duration, ticked bool) {
	c := s.home.Load()
	w := c.worker
	if s.rare != nil && !s.flushRare(now, w) {
		return
	}
	w.output.to = &s.path
	s.conn.Begin(now, &w.writer)
	if s.rare != nil {
		s.answerPing(now, c, &s.rare.pong)
	}
	s.answerPing(now, c, &s.pong)
	// An acknowledgement waits for a tick that comes in time, to ride on its data.
	rideAt := session.Never
	if !ticked && c.room != nil && s.conn.AckDue() != session.Never {
		rideAt = c.room.sim.NextTick(now)
	}
	if rideAt > s.conn.AckDue()-session.MaxAckDelay+maxRingWait {
		s.conn.AckSoon()
		rideAt = session.Never
	}
	s.conn.Finish()
	if s.due = s.conn.Deadline(now); s.due != session.Never {
		s.due = min(rideAt, (s.due + timerGrid - 1).Truncate(timerGrid))
	}
	if !s.conn.Queue.Empty() {
		c.sweepBy = min(c.sweepBy, c.swept+sweepInterval)
	}
	if s.phase == draining {
		s.due = min(s.due, s.rare.until)
	}
}

func (s *Session) answerPing(now time.Duration, c *cell, ping *pong) {
	if ping.size == 0 {
		return
	}
	answer, w := session.Pong{Token: ping.token, Held: now - ping.arrived}, c.worker
	if s.conn.Queue.Live() {
		answer.RoomTime = now - c.room.start
	}
	w.scratch, ping.size = answer.Append(w.scratch[:0], int(ping.size)), 0
	s.conn.Signal(session.SignalPong, w.scratch)
}

// flushRare sends challenges and closes, and reports whether the session is still open.
func (s *Session) flushRare(now time.Duration, w *worker) bool {
	rare := s.rare
	if s.phase == draining && (s.conn.Settled() || now >= rare.until) {
		s.close(now, rare.reason)
	}
	if p := rare.probe; p != nil && p.wanted && p.credit >= session.ChallengeSize && now >= p.sent+challengeSpacing && s.phase < closed {
		p.credit, p.wanted, p.sent = p.credit-session.ChallengeSize, false, now
		w.output.to = &p.path
		s.conn.Challenge(now, &w.writer, p.challenge)
	}
	if s.phase < closed {
		return true
	}
	for w.output.to = &s.path; rare.echoes > 0 && s.phase == closed && !s.conn.Exhausted(); rare.echoes-- {
		s.conn.Begin(now, &w.writer)
		s.conn.Signal(session.SignalClose, session.AppendClose(w.scratch[:0], rare.reason))
		s.conn.End()
	}
	if s.due = rare.until; now >= rare.until || s.phase == gone {
		s.phase, s.due = gone, session.Never
	}
	return false
}
