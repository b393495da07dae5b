package engine

import (
	"time"

	"github.com/tickrelay/tickrelay/backpressure"
	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/room"
)

// seat is a session's membership: in the room of its cell, or soon in another.
type seat struct {
	member   *room.Member // nil outside a room
	reserved *reservation // in the room that it is moving to
}

// reservation is a seat that the directory has granted, before its session gets there.
type reservation struct {
	room    *Room
	request *codec.Control
}

// leftovers says what becomes of the reliable messages that are queued for a member who leaves.
type leftovers bool

const (
	keepReliable leftovers = true
	dropReliable leftovers = false
)

func (s *seat) cancelReservation() {
	if s.reserved != nil {
		s.reserved.room.releaseSeat()
		s.reserved = nil
	}
}

func (s *Session) noteLag(r *Room, lagging bool) {
	if lagging != s.lagging {
		s.lagging = lagging
		r.notifyBackpressure(s.seat.member, lagging)
	}
}

// enter runs in the cell of the reserved room, which has just adopted the session.
func (s *Session) enter(now time.Duration) {
	r, request := s.seat.reserved.room, s.seat.reserved.request
	defer serveDeferred(now, s)
	member, err := r.seat(now, s, request)
	if err != nil {
		s.seat.cancelReservation()
		call{s, request}.answer(now, err)
		return
	}
	s.seat = seat{member: member}
	s.hasJoined.Store(true)
	if s.framed != nil {
		call{s, request}.answer(now, nil) // over UDP, "joined" is the answer
	}
	r.notifyJoined(member)
}

// leave takes the session out of its room, if it is in one, and tells the client why.
func (s *Session) leave(now time.Duration, reason *codec.Error, queued leftovers) {
	if s.seat.member != nil {
		s.unseat(now, reason.Reason, queued)
		s.tell(now, &codec.Control{Op: codec.OpLeft, Reason: reason.Reason, Detail: reason.Detail}, backpressure.Drain|backpressure.Barrier)
	}
}

func (s *Session) unseat(now time.Duration, reason codec.Reason, queued leftovers) {
	if s.seat.member == nil {
		return
	}
	s.home.Load().room.unseat(now, s.seat.member, reason)
	s.link.conn.Queue.Leave(queued == keepReliable)
	s.seat, s.lagging = seat{}, false
	if s.framed != nil {
		s.framed.noteRoom()
	}
	s.flushSoon(now)
}
