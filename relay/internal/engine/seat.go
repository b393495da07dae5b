package engine

import (
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/reserved"
	"github.com/tickrelay/tickrelay/internal/seating"
	"github.com/tickrelay/tickrelay/internal/session"
	"github.com/tickrelay/tickrelay/relay/internal/directory"
	"github.com/tickrelay/tickrelay/relay/internal/sched"
	"github.com/tickrelay/tickrelay/room"
)

// What may happen between the directory's answer and the session's arrival.
var (
	errSeatGone  = errors.New("the seat is gone")
	errRoomMoved = errors.New("the room has moved")
)

// seat is what the engine adds to a room's member. It outlives the sessions that sit in it, and belongs to
// the room's worker.
type seat struct {
	member      *room.Member
	session     *Session      // the latest, which has closed if the seat is vacant
	reclaimed   time.Duration // when that session took it over
	expires     time.Duration // in running time; 0 unless it is vacant
	vacatedFrom netip.Prefix  // the address that it then counts against

	// These are written under the roster's lock.
	ticket     directory.TicketHash
	usedTicket directory.TicketHash // which stays valid while the client may lack the other
	carrier    *carrier             // nil unless its client has a pass
}

func seatOf(m *room.Member) *seat { return m.Profile().Data.(*seat) }

func (s *seat) isVacant() bool { return s.expires != 0 }

func (s *seat) hasUsedTicket() bool { return s.usedTicket != directory.TicketHash{} }

func (s *seat) takes(ticket directory.TicketHash) bool {
	return ticket == s.ticket || ticket == s.usedTicket
}

// NeedsRemovals implements feed.Recipient.
func (s *seat) NeedsRemovals() bool { return s.session.framed != nil }

// TakesDeltas implements feed.DeltaTaker.
func (s *seat) TakesDeltas() bool { return s.session.link.conn.PeerHas(session.FeatureDeltas) }

// UnconfirmedSince implements feed.Repeater.
func (s *seat) UnconfirmedSince() time.Duration {
	if framed := s.session.framed; framed != nil {
		return framed.wire.UnacknowledgedSince()
	}
	return sched.Never
}

// seat has the session that holds the reservation sit down.
func (r *Room) seat(now time.Duration, reserved *reservation) (*room.Member, error) {
	switch {
	case r.movedTo != nil:
		return nil, errRoomMoved
	case !r.entry.Held(): // the claim may have lapsed since the seat was reserved
		return nil, directory.ErrUnclaimed
	case r.ending != "":
		return nil, codec.RoomClosed.With("the room closed while the client was joining")
	case reserved.returning != 0:
		return r.reclaim(now, reserved)
	}
	s := reserved.session
	properties, err := r.joinersProperties(s, reserved.request.Properties)
	if err != nil {
		return nil, err
	}
	taken, who := &seat{session: s}, &s.report.identity
	profile := room.Profile{Name: who.Name, User: who.User, Properties: properties, Data: taken}
	arrival, pass := r.beginArrival(reserved)
	member, err := roomPlumbing.Admit(r.logic, now, profile, arrival)
	if err != nil {
		return nil, err
	}
	if s.stay.quotas != nil {
		roomPlumbing.SetQuotas(member, *s.stay.quotas)
	}
	taken.member = member
	r.roster.renewSecrets(taken, arrival.Ticket, "", pass)
	r.noteMember(member)
	return member, nil
}

// joinersProperties leaves reserved keys out and does not refuse them, since a client that rejoins by itself
// brings all that it had.
func (r *Room) joinersProperties(s *Session, asked codec.Properties) (codec.Properties, error) {
	properties := r.reserved().Without(asked, reserved.ForHost, reserved.ForServer)
	if len(properties) == 0 {
		return nil, nil
	}
	if err := r.decideMemberProperties(Member{Session: s}, 0, properties); err != nil {
		return nil, err
	}
	properties = codec.Properties{}.With(properties)
	return properties, room.CheckMemberProperties(properties)
}

func (r *Room) beginArrival(reserved *reservation) (seating.Arrival, *carrier) {
	conn := &reserved.session.link.conn
	conn.NewEpoch()
	arrival := seating.Arrival{Queue: &conn.Queue, Request: reserved.request.ID, Info: r.entry.Facts().Info}
	if conn.PeerHas(session.FeatureSeats) {
		arrival.Ticket = r.entry.NewTicket(r.shared.Random)
	}
	pass := r.issuePass(reserved.session)
	if pass != nil {
		arrival.Pass = pass.pass
	}
	return arrival, pass
}

// reclaim ends the session that sits in the seat, if one does.
func (r *Room) reclaim(now time.Duration, reserved *reservation) (*room.Member, error) {
	member, shown := r.logic.Member(reserved.returning), reserved.request.Seat
	if member == nil {
		return nil, errSeatGone
	}
	taken := seatOf(member)
	former := taken.session
	if !taken.isVacant() {
		former.confirmTicket()
	}
	if shown != "" && !taken.takes(directory.HashTicket(shown)) {
		return nil, errSeatGone
	}
	if err := roomPlumbing.CheckReclaim(r.logic, member); err != nil {
		return nil, err
	}
	if taken.isVacant() {
		r.forgetVacancy(taken)
	} else {
		former.stepAside(now)
		former.close(now, codec.Replaced.With("another session has reclaimed the seat"))
	}
	taken.session, taken.reclaimed = reserved.session, now
	arrival, pass := r.beginArrival(reserved)
	roomPlumbing.Reclaim(r.logic, now, member, arrival)
	r.roster.renewSecrets(taken, arrival.Ticket, shown, pass)
	r.noteMember(member)
	return member, nil
}

// unseat gives a seat up, vacant or not. A pinned host's takes the room with it.
func (r *Room) unseat(now time.Duration, m *room.Member, reason codec.Reason) {
	endsRoom := r.entry.Facts().Info.PinnedHost && r.logic.Host() == m.ID()
	r.forgetVacancy(seatOf(m))
	r.logic.Leave(now, m, reason)
	r.roster.remove(m.ID(), r.logic.Host())
	r.cell.noteNews()
	r.releaseSeat()
	switch {
	case endsRoom && reason == codec.Shutdown:
		r.end(codec.Shutdown)
	case endsRoom:
		r.end(codec.RoomClosed)
	}
}

// releaseSeat is safe for concurrent use, since a seat may be only reserved.
func (r *Room) releaseSeat() {
	r.cell.worker.load.Add(-1)
	if r.entry.ReleaseSeat() {
		r.cell.post(r.beginExpiry)
	}
}

// seatTimeout returns the silence after which a member loses its seat.
func (r *Room) seatTimeout() time.Duration {
	if millis := r.entry.Facts().Info.SeatTimeoutMillis; millis != 0 {
		return time.Duration(millis) * time.Millisecond
	}
	return r.shared.SeatTimeout
}

// mayAdmit is false while a newcomer would take the founder's role, or make the room seem over its capacity. A room
// that is ending refuses at once.
func (r *Room) mayAdmit() bool {
	return r.ending != "" || r.founder.Load() == nil && !roomPlumbing.AwaitsLeavers(r.logic)
}

// admitWaiting seats those who had to wait. It reports false if the slice ran out first.
func (r *Room) admitWaiting(now time.Duration, slice *sched.Slice) (done bool) {
	for len(r.doorway) > 0 && r.mayAdmit() {
		if !slice.Allows(sched.Heavy) {
			return false
		}
		reserved := r.doorway[0]
		r.doorway = slices.Delete(r.doorway, 0, 1)
		if !reserved.cancelled {
			reserved.session.enter(now)
		}
	}
	return true
}
