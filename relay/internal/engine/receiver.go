package engine

import (
	"errors"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/session"
	"github.com/tickrelay/tickrelay/relay/internal/meter"
	"github.com/tickrelay/tickrelay/relay/internal/sched"
)

// receiver takes what one packet carried to where it belongs. It is a [session.Handler]. Each worker has
// one, so that a packet allocates nothing.
type receiver struct {
	cell    *cell
	session *Session
	arrival *arrival
	effort  sched.Effort
}

// goodbye is not a fault: it carries the reason that the client gave for closing.
type goodbye struct{ reason codec.Reason }

func (g goodbye) Error() string { return string(g.reason) }

func (r *receiver) receive(c *cell, a *arrival, body []byte) sched.Effort {
	s := a.session
	s.flushSoon(c.now)
	if s.phase >= closed {
		s.farewell.repeat()
		c.counters().Drop(meter.UnknownSession, 1)
		return sched.Light
	}
	s.watchdog.hear(c.pauses.Running(a.at))
	if a.flags&session.FlagCarrying != 0 && !s.HasJoined() {
		s.receiveEarly(c, a, body)
		return sched.Heavy
	}
	if a.from != nil {
		s.link.noteRoute(a, len(body)+session.MinClientPacket, c.worker.shared.Random)
	}

	*r = receiver{cell: c, session: s, arrival: a, effort: sched.Light}
	var doorman session.Doorman
	if c.round.crowded {
		doorman = r
	}
	err := s.link.conn.ReceiveIf(session.Packet{Body: body, Number: a.number, Flags: a.flags}, a.at, r, doorman)
	effort := r.effort
	*r = receiver{}
	if err != nil {
		closeFor(c, s, err)
		return sched.Heavy
	}

	s.meterHeld(c.worker.shared)
	s.noteBack(c)
	return effort
}

// closeFor follows a packet that broke the protocol or said goodbye.
func closeFor(c *cell, s *Session, err error) {
	if said, ok := errors.AsType[goodbye](err); ok {
		if said.reason == codec.Timeout {
			s.keepSeat(c.now)
		}
		s.close(c.now, &codec.Error{Reason: said.reason})
		s.phase = gone // nobody is there to be told
		return
	}
	s.close(c.now, c.worker.shared.logs.refusalOf(err))
}

// AdmitUnits implements [session.Doorman].
func (r *receiver) AdmitUnits(bytes int) bool {
	shared := r.cell.worker.shared
	admitted := shared.uploads.admit(r.cell.now, &r.session.upload, bytes, shared.Meter)
	if !admitted {
		r.cell.counters().Drop(meter.OutOfMemory, 1)
	}
	return admitted
}

// Record implements [session.Handler].
func (r *receiver) Record(record session.Record) error {
	member := r.session.stay.member
	switch {
	case record.Kind == codec.KindControl && record.Reliable:
		r.effort = sched.Heavy
		return receiveRequest(r.cell, r.session, record.Body)
	case member == nil:
		r.cell.counters().Drop(meter.NotInRoom, 1)
		return nil
	}
	return r.cell.room.logic.Receive(r.arrival.at, member, record.Kind, record.Reliable, record.Order, record.Body)
}

// Signal implements [session.Handler].
func (r *receiver) Signal(signal session.Signal, payload []byte, _ bool) error {
	link := &r.session.link
	switch signal {
	case session.SignalPing:
		if dropped := link.pings.add(r.arrival.at, payload); dropped != meter.NotDropped {
			r.cell.counters().Drop(dropped, 1)
		}
	case session.SignalResponse:
		link.takeResponse(r.cell.now, payload)
	case session.SignalClose:
		return goodbye{believable(session.ParseClose(payload).Reason)}
	}
	return nil
}

// believable keeps a client from making the others believe that it was kicked.
func believable(reason codec.Reason) codec.Reason {
	switch reason {
	case codec.Timeout, codec.TooSlow, codec.ProtocolError, codec.Redirected:
		return reason
	}
	return codec.Left
}
