package engine

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/tickrelay/tickrelay/backpressure"
	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/session"
	"github.com/tickrelay/tickrelay/internal/snapshot"
	"github.com/tickrelay/tickrelay/relay/internal/clusterlink"
	"github.com/tickrelay/tickrelay/relay/internal/directory"
	"github.com/tickrelay/tickrelay/relay/internal/framing"
	"github.com/tickrelay/tickrelay/relay/internal/sched"
	"github.com/tickrelay/tickrelay/relay/internal/transport"
	"github.com/tickrelay/tickrelay/room"
)

// arrivalGrace is what a restored room's clients have to find it, before their silence counts.
const arrivalGrace = 5 * time.Second

// restoration is a snapshot on its way to being a room.
type restoration struct {
	*snapshot.Reader
	takenAt time.Duration
	err     error // of the hook
}

// Inspect returns the room in a snapshot and the number of its clients that will carry on, or why the snapshot is not valid.
func Inspect(encoded []byte) (described clusterlink.Room, clients int, err error) {
	saved, err := snapshot.Parse(encoded)
	if err != nil {
		return described, 0, err
	}
	defer saved.Release()
	for _, m := range saved.Members {
		if m.Stream != nil {
			clients++
		}
	}
	return directory.Describe(&saved.Room), clients, nil
}

// Restore opens the room of a snapshot that was taken that long ago, whatever the relay's limits, and
// even while it drains. claim is nil for a room from the relay's own file. It is safe for concurrent use.
func (e *Engine) Restore(encoded []byte, age time.Duration, claim directory.Claimer) (*Room, error) {
	saved, err := snapshot.Parse(encoded)
	if err != nil {
		return nil, err
	}
	defer saved.Release()
	s := &e.shared
	saved.Meter(s.Meter.Account())
	from := &restoration{Reader: saved, takenAt: s.Clock() - max(0, age)}
	r := &Room{shared: s, expires: sched.Never, restoration: from}
	r.entry = s.local.RestoreEntry(&saved.Room, r)
	if err := s.directory.Reopen(r.entry, claim); err != nil {
		return nil, err
	}
	r.announce()
	if from.err != nil {
		return nil, fmt.Errorf("OnRestore: %w", from.err)
	}
	return r, nil
}

// fill gives an open room its members, before its cell runs.
func (r *Room) fill(from *restoration) {
	c := &r.cell
	c.setTime(r.shared.Clock())
	var members []*room.Member
	roomPlumbing.Restore(r.logic, c.now, from.Reader, func(m *room.Member, saved *snapshot.Member) (any, *backpressure.Queue) {
		taken := r.restoreSeat(from, m, saved)
		if saved.Left == "" {
			members = append(members, m)
		}
		if saved.Stream == nil {
			return taken, nil
		}
		return taken, &taken.session.link.conn.Queue
	})
	c.worker.load.Add(int64(len(members)))
	for _, m := range members {
		r.roster.put(m, r.logic.Host())
	}
	c.post(func(now time.Duration) { r.dropStreamless(now, members) })
}

// dropStreamless unseats the members whose clients cannot carry on, and keeps the room open for them to join anew.
func (r *Room) dropStreamless(now time.Duration, members []*room.Member) {
	if len(members) == 0 {
		r.beginExpiry(now)
	}
	for _, m := range members {
		switch taken := seatOf(m); {
		case taken.isVacant():
			r.setAway(now, m, true)
		case taken.carrier == nil:
			r.keptUntil = now + arrivalGrace
			r.unseat(now, m, codec.Shutdown)
		}
	}
}

func (r *Room) restoreSeat(from *restoration, m *room.Member, saved *snapshot.Member) *seat {
	c := &r.cell
	s := r.newStandIn(from, saved)
	taken := &seat{member: m, session: s, reclaimed: c.now}
	copy(taken.ticket[:], saved.Ticket)
	copy(taken.usedTicket[:], saved.UsedTicket)
	switch stream := saved.Stream; {
	case stream != nil:
		taken.carrier = &carrier{hash: directory.TicketHash(stream.Pass), attempt: stream.Attempt, backlog: max(stream.Backlog, r.shared.Limits.Backlog)}
		s.stay.member = m
		s.admit()
		r.shared.awaited.add()
		c.add(s)
		s.restoreStreams(c.now, from.Reader, stream)
	case saved.Left == "" && saved.Ticket != nil:
		taken.vacatedFrom = s.link.route.prefix()
		r.shared.vacancies.force(taken.vacatedFrom)
		r.listVacant(taken, max(s.watchdog.heard+r.seatTimeout(), c.running()+1))
	}
	return taken
}

// newStandIn returns a session that has no client and no keys. It is gone, unless the caller seats it: then it
// keeps a member's streams until the client carries on.
func (r *Room) newStandIn(from *restoration, saved *snapshot.Member) *Session {
	s := &Session{standIn: true, phase: gone, keeper: (*standInKeeper)(&r.shared.awaited)}
	s.home.Store(&r.cell)
	s.hasJoined.Store(true)
	s.watchdog.start(r.cell.running() + arrivalGrace - saved.Silence)
	address, _ := netip.ParseAddrPort(saved.Address)
	s.link.route.current = transport.Route{Path: transport.Path{Remote: address}}
	s.report.identity = directory.Identity{Name: saved.Name, User: saved.User, Game: from.Game, Version: saved.GameVersion}
	if saved.Restricted {
		s.report.identity.Rooms = append([]string{}, saved.Rooms...)
	}

	options, features := &r.shared.connOptions, session.FeatureSeats|session.FeatureCarryOn
	if stream := saved.Stream; stream != nil {
		if stream.Deltas {
			features |= session.FeatureDeltas
		}
		stream.Limits = widest(options.Limits, stream.Limits)
		if stream.Limits != options.Limits {
			options = new(*options)
			options.Limits = stream.Limits
		}
	}
	s.link.conn.Init(r.cell.now, &session.Keys{PeerFeatures: features}, options)
	return s
}

// widest returns the relay's limits, with the sizes that a client was told of earlier where those are larger.
func widest(own, earlier codec.Limits) codec.Limits {
	own.Reliable, own.Unreliable = max(own.Reliable, earlier.Reliable), max(own.Unreliable, earlier.Unreliable)
	own.StateValue, own.Reassembly = max(own.StateValue, earlier.StateValue), max(own.Reassembly, earlier.Reassembly)
	return own
}

func (s *Session) restoreStreams(now time.Duration, from *snapshot.Reader, stream *snapshot.Stream) {
	shared := s.shared()
	if stream.Frames != nil {
		s.initFramed(shared, framing.Unattended{Meter: shared.Meter})
		s.framed.intake.Restore(now, from, stream)
	} else {
		s.link.conn.Restore(now, from, stream.Units)
	}
	if len(stream.Requests) > 0 {
		s.requests.beginDecision(nil, nil) // they wait for the client
		s.requests.inherit(stream.Requests)
	}
	s.meterHeld(shared)
}

// rest is the flush of a stand-in. Without a seat it has no purpose.
func (s *Session) rest(c *cell) (next time.Duration) {
	if s.stay.member == nil {
		reason := &codec.Error{Reason: codec.Left}
		if s.farewell != nil {
			reason = s.farewell.reason
		}
		s.close(c.now, reason)
		s.phase = gone
		return sched.Never
	}
	s.link.conn.Rest(c.now, &c.worker.sender.writer)
	return s.watchFlushed(c, sched.Never)
}
