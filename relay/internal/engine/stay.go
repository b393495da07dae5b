package engine

import (
	"time"

	"github.com/tickrelay/tickrelay/backpressure"
	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/seating"
	"github.com/tickrelay/tickrelay/internal/session"
	"github.com/tickrelay/tickrelay/room"
)

// stay is a session's time in a seat: in the room of its cell, or soon in another.
type stay struct {
	member   *room.Member    // nil outside a room
	reserved *reservation    // in the room that it is moving to
	quotas   *seating.Quotas // from its last seat, until it has another
}

// reservation is a seat that the directory has granted, before its session sits in it.
type reservation struct {
	room      *Room
	session   *Session
	request   *codec.Control
	returning codec.MemberID // the seat that it reclaims, or 0 for a new one
	waiting   bool           // in the room's doorway
	cancelled bool
}

func (r *reservation) release() {
	r.cancelled = true
	if r.returning == 0 {
		r.room.releaseSeat()
	}
	if r.room.founder.CompareAndSwap(r.session, nil) {
		r.room.cell.wakeSoon() // for those who waited
	}
}

// leftovers says what becomes of the reliable messages that are queued for a member who leaves.
type leftovers bool

const (
	keepReliable leftovers = true
	dropReliable leftovers = false
)

func (s *stay) cancelReservation() {
	if s.reserved != nil {
		s.reserved.release()
		s.reserved = nil
	}
}

func (s *Session) noteLag(r *Room, lagging bool) {
	if lagging != s.lagging {
		s.lagging = lagging
		r.notifyBackpressure(s.stay.member, lagging)
	}
}

// arrive runs in the cell of the reserved room, which has just adopted the session.
func (s *Session) arrive(now time.Duration) {
	reserved := s.stay.reserved
	if reserved.request.Op == codec.OpCarryOn {
		s.enterAgain(now)
		return
	}
	r := reserved.room
	isFounder := r.founder.CompareAndSwap(s, nil)
	if !isFounder && reserved.returning == 0 && (len(r.doorway) > 0 || !r.mayAdmit()) {
		reserved.waiting = true
		r.doorway = append(r.doorway, reserved)
		return
	}
	s.enter(now)
}

func (s *Session) enter(now time.Duration) {
	reserved := s.stay.reserved
	r, join := reserved.room, call{s, reserved.request}
	defer serveDeferred(now, s)
	s.flushSoon(now)
	member, err := r.seat(now, reserved)
	if err != nil {
		s.stay.cancelReservation()
		join.refuseSeat(now, err)
		return
	}
	s.stay = stay{member: member}
	s.hasJoined.Store(true)
	s.appointment().sweepSoon(now)
	if s.framed != nil {
		join.answer(now, nil) // over UDP, "joined" is the answer
	}
	r.drainEnd.tell(now, s)
	if reserved.returning == 0 {
		r.notifyJoined(member)
	} else {
		r.notifyRejoined(member)
	}
}

// leave takes the session out of its room, if it is in one, and tells the client why.
func (s *Session) leave(now time.Duration, reason *codec.Error, queued leftovers) {
	if s.stay.member != nil {
		s.unseat(now, reason.Reason, queued)
		s.tell(now, &codec.Control{Op: codec.OpLeft, Reason: reason.Reason, Detail: reason.Detail}, backpressure.Drain|backpressure.Barrier)
	}
}

// unseat gives the session's seat up.
func (s *Session) unseat(now time.Duration, reason codec.Reason, queued leftovers) {
	member := s.stay.member
	if member == nil {
		return
	}
	s.home.Load().room.unseat(now, member, reason)
	s.endStay(now, queued)
	s.stay.quotas = new(roomPlumbing.Quotas(member))
}

// stepAside ends the session's stay, and leaves its seat for another session.
func (s *Session) stepAside(now time.Duration) {
	r, member := s.home.Load().room, s.stay.member
	s.confirmTicket()
	s.noteLag(r, false)
	roomPlumbing.Vacate(r.logic, now, member)
	r.cell.noteNews()
	s.endStay(now, dropReliable)
}

// keepSeat is for a session that is about to close through no choice of its player's. It has no effect
// unless the client has a ticket to come back with.
func (s *Session) keepSeat(now time.Duration) {
	member := s.stay.member
	if member == nil || !s.link.conn.PeerHas(session.FeatureSeats) {
		return
	}
	r := s.home.Load().room
	if r.keepVacant(seatOf(member), s.watchdog.heard) {
		r.setAway(now, member, true)
		s.stepAside(now)
	}
}

func (s *Session) endStay(now time.Duration, queued leftovers) {
	s.link.conn.Queue.Leave(queued == keepReliable)
	s.stay.member, s.lagging = nil, false
	if s.framed != nil {
		s.framed.noteRoom()
	}
	s.flushSoon(now)
}

// confirmTicket uses up the ticket that the session came with, once its client is known to have the next.
func (s *Session) confirmTicket() {
	taken := seatOf(s.stay.member)
	hasNext := s.link.conn.Queue.Live() && taken.UnconfirmedSince() > taken.reclaimed
	if taken.hasUsedTicket() && hasNext {
		s.home.Load().room.roster.revokeUsedTicket(taken)
	}
}
