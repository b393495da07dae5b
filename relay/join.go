package relay

import (
	"context"
	"errors"
	"time"

	"github.com/tickrelay/tickrelay/backpressure"
	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/room"
)

// seat is a place in a room, reserved in the directory before its session gets there.
type seat struct {
	room    *Room
	request *codec.Control
}

func (s *seat) release() { s.room.releaseSeat() }

// join finds a seat, and then moves the session to it. A member who is refused stays in its room.
func (s *Session) join(now time.Duration, request *codec.Control) error {
	if err := errors.Join(checkText("a room's name", request.Room, maxName), checkText("a code", request.Code, maxName),
		checkText("a password", request.Password, maxUser), room.CheckMemberProperties(request.Properties),
		room.CheckRoomProperties(request.Filter), checkWay(request)); err != nil {
		return err
	}
	a := &applicant{session: s, identity: s.identity, prefix: prefixOf(s.path.Remote), request: request}
	if s.member != nil {
		a.seated = s.home.Load().room
	}
	clustered := s.server.directory.cluster != nil
	if clustered {
		a.journey = s.takeJourney()
	}
	finish := func(now time.Duration, r *Room, err error) {
		switch {
		case err != nil:
			s.answer(now, request, err)
		case s.phase != active:
			r.releaseSeat()
		default:
			s.leave(now, &codec.Error{Reason: codec.Left}, false)
			s.pending().seat, s.due = &seat{r, request}, now
		}
	}
	if hooks := &s.server.config.Hooks; hooks.OnCreate == nil && hooks.OnJoin == nil && !clustered {
		r, err := s.server.admit(context.Background(), a)
		finish(now, r, err)
		return nil
	}
	return s.offload(func(ctx context.Context) func(time.Duration) {
		r, err := s.server.admit(ctx, a)
		return func(now time.Duration) { finish(now, r, err) }
	})
}

// checkWay refuses a join that says two things, of which one would be ignored.
func checkWay(join *codec.Control) error {
	switch match := join.How == codec.QuickMatch; {
	case join.Code != "" && (join.Room != "" || match || join.How == codec.CreateNew):
		return codec.BadRequest.With("a code stands in place of a name, and finds only a room that exists")
	case match && join.Room != "":
		return codec.BadRequest.With("a quick match takes no room's name")
	case !match && len(join.Filter) > 0:
		return codec.BadRequest.With("only a quick match takes a filter")
	}
	return nil
}

// admit returns a room with a seat reserved. It blocks as long as the hooks and the cluster do.
func (s *Server) admit(ctx context.Context, a *applicant) (*Room, error) {
	r, err := s.directory.reserve(s.now(), a)
	if r == nil && s.directory.cluster != nil {
		err = s.seek(ctx, a, err)
	}
	if r == nil && err == nil {
		r, err = s.createFor(ctx, a)
	}
	if err != nil {
		return nil, err
	}
	r.announce()
	if hook := s.config.Hooks.OnJoin; hook != nil {
		if err := s.guard("OnJoin", func() error { return hook(ctx, r, a.session, a.request.Data) }); err != nil {
			r.releaseSeat()
			return nil, err
		}
	}
	return r, nil
}

func (s *Server) createFor(ctx context.Context, a *applicant) (*Room, error) {
	spec := RoomSpec{Game: a.game, Version: a.version, Password: a.request.Password}
	if a.request.Options != nil {
		spec.Options = *a.request.Options
	}
	if a.request.How == codec.QuickMatch {
		spec.Options.Properties = spec.Options.Properties.With(a.request.Filter)
	} else {
		spec.Name = a.request.Room
	}
	switch err := s.checkOptions(&spec.Options, s.config.MaxEmptyRoomTTL); {
	case s.config.ServerRoomsOnly && a.request.How == codec.CreateNew:
		return nil, codec.CreateForbidden.With("only the server creates rooms")
	case s.config.ServerRoomsOnly:
		return nil, codec.RoomNotFound.With("no such room is open, and only the server creates rooms")
	case !a.mayEnter(spec.Name):
		return nil, errRoomNotAllowed
	case s.Draining() && s.directory.cluster == nil:
		return nil, errDraining
	case err != nil:
		return nil, err
	}
	if s.directory.cluster != nil {
		if err := s.placeRoom(ctx, a, &spec); err != nil {
			return nil, err
		}
	}
	if hook := s.config.Hooks.OnCreate; hook != nil {
		if err := s.guard("OnCreate", func() error { return hook(ctx, a.session, &spec) }); err != nil {
			return nil, err
		}
		spec.Game, spec.Version = a.game, a.version
	}
	r, err := s.newRoom(spec, false)
	if err != nil {
		return nil, err
	}
	return s.openRoom(ctx, r, a)
}

// enter runs in the room's cell, which has just adopted the session.
func (s *Session) enter(now time.Duration) {
	place := s.rare.seat
	r, request := place.room, place.request
	s.rare.seat = nil
	defer s.resume(now)
	var err error = codec.RoomClosed.With("the room closed while the client was joining")
	if !r.held() { // the claim may have lapsed since the seat was reserved
		err = errUnclaimed
	} else if r.ending == "" {
		s.conn.NewEpoch()
		profile := room.Profile{Name: s.identity.name, User: s.identity.user, Properties: codec.Properties{}.With(request.Properties), Data: s}
		s.member, err = r.sim.Join(now, &s.conn.Queue, profile, request.ID, r.Info())
	}
	if err != nil {
		place.release()
		s.answer(now, request, err)
		return
	}
	s.server.sessions.markJoined(s)
	r.changed()
	if hook := s.server.config.Hooks.OnJoined; hook != nil {
		r.publishRoster()
		r.observe("OnJoined", func() { hook(r, Member{s.member.ID(), s}) })
	}
}

// leave takes the session out of its room, if it is in one, and tells the client why.
func (s *Session) leave(now time.Duration, reason *codec.Error, keepReliable bool) {
	if s.member != nil {
		s.unseat(now, reason.Reason, keepReliable)
		s.tell(now, &codec.Control{Op: codec.OpLeft, Reason: reason.Reason, Detail: reason.Detail}, backpressure.Drain|backpressure.Barrier)
	}
}

func (s *Session) unseat(now time.Duration, reason codec.Reason, keepReliable bool) {
	if s.member == nil {
		return
	}
	r := s.home.Load().room
	r.sim.Leave(now, s.member, reason)
	s.conn.Queue.Leave(keepReliable)
	s.member, s.lagging, s.due = nil, false, now
	r.changed()
	r.releaseSeat()
}
