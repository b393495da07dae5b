package relay

import (
	"context"
	"errors"
	"time"
	"unicode/utf8"

	"github.com/tickrelay/tickrelay/backpressure"
	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/session"
)

const (
	maxName     = 64  // bytes, of a member, a room, a game or a version
	maxUser     = 256 // also of a password
	maxDeferred = 16
	maxFilter   = 16 // each is looked up in every room, under the directory's lock
)

// requestRate is in units of a small request about state.
var requestRate = backpressure.Rate{PerSecond: 1000, Burst: 5000}

func requestCost(op codec.Op, size int) int {
	cost := 1 + size/64
	switch op {
	case codec.OpJoin, codec.OpList:
		return cost + 100
	case codec.OpDeleteState, codec.OpGiveState, codec.OpClaimState, codec.OpConnect, codec.OpLeave:
		return cost
	}
	return cost + 4
}

func checkText(what, text string, limit int) error {
	if len(text) > limit {
		return codec.NameTooLong.With("%s has at most %d bytes, not %d", what, limit, len(text))
	}
	if !utf8.ValidString(text) {
		return codec.BadRequest.With("%s must be UTF-8 text", what)
	}
	return nil
}

func (s *Session) receiveRequest(now time.Duration, body []byte) error {
	if len(body) > session.MaxRequest {
		return codec.MessageTooLarge.With("a request has at most %d bytes", session.MaxRequest)
	}
	request := new(codec.Control)
	if codec.Unmarshal(body, request) != nil {
		return codec.ProtocolError.With("malformed control message")
	}
	switch within := s.requests.Take(now, requestRate, requestCost(request.Op, len(body))); {
	case s.phase >= draining:
	case !within && request.Op != codec.OpLeave:
		s.answer(now, request, codec.RateLimited.With("too many requests"))
	case !s.busy():
		s.serve(now, request)
	case len(s.rare.deferred) >= maxDeferred:
		return codec.ProtocolError.With("more than %d requests behind a connect or a join", maxDeferred)
	default:
		s.rare.deferred = append(s.rare.deferred, request)
	}
	return nil
}

func (s *Session) busy() bool { return s.rare != nil && (s.rare.cancel != nil || s.rare.seat != nil) }

// resume serves the requests that waited.
func (s *Session) resume(now time.Duration) {
	for s.rare != nil && len(s.rare.deferred) > 0 && !s.busy() {
		request := s.rare.deferred[0]
		s.rare.deferred = s.rare.deferred[1:]
		s.serve(now, request)
	}
}

// answer replies to a request, or carries out the redirect or the close that a hook asked for.
func (s *Session) answer(now time.Duration, request *codec.Control, err error) {
	reply := codec.Control{Op: codec.OpReply, ID: request.ID}
	if to := (*Redirect)(nil); errors.As(err, &to) {
		var message *codec.Control
		if message, err = to.control(); err == nil {
			s.redirect(now, message)
			return
		}
	}
	if err != nil {
		refusal := s.server.refusalOf(err)
		if s.phase == greeting || errors.Is(err, errHookPanicked) {
			s.closeAfterDrain(now, refusal, 0)
			return
		}
		reply.Reason, reply.Detail = refusal.Reason, refusal.Detail
	}
	if request.ID != 0 {
		s.tell(now, &reply, 0)
	}
}

func (s *Session) serve(now time.Duration, request *codec.Control) {
	var err error
	switch {
	case (request.Op == codec.OpConnect) != (s.phase == greeting):
		err = codec.BadRequest.With("connect comes first, and once")
	case request.Op == codec.OpConnect:
		if err = s.connect(now, request); err == nil {
			return
		}
	case len(request.Filter) > maxFilter:
		err = codec.PropertyLimit.With("a filter has at most %d properties", maxFilter)
	case request.Op == codec.OpJoin:
		if err = s.join(now, request); err == nil {
			return
		}
	case request.Op == codec.OpList:
		rooms, cursor := s.server.directory.list(&s.identity, request)
		if s.server.directory.cluster == nil {
			s.tell(now, &codec.Control{Op: codec.OpReply, ID: request.ID, Rooms: rooms, Cursor: cursor}, 0)
			return
		}
		if err = s.listCluster(request, rooms, cursor); err == nil {
			return
		}
	case request.Op == codec.OpLeave:
		s.leave(now, &codec.Error{Reason: codec.Left}, false)
	case s.member == nil:
		err = codec.NotInRoom.With("join a room first")
	default:
		err = s.home.Load().room.apply(now, s.member, request)
	}
	s.answer(now, request, err)
}

func (s *Session) connect(now time.Duration, request *codec.Control) error {
	if err := errors.Join(checkText("a name", request.Name, maxName), checkText("a game's name", request.Game, maxName),
		checkText("a game's version", request.Version, maxName)); err != nil {
		return err
	}
	s.mu.Lock()
	s.identity = identity{name: request.Name, game: request.Game, version: request.Version}
	s.mu.Unlock()
	if s.server.directory.cluster != nil && len(request.Ticket) > 0 {
		journeys.Set(s, parseTicket(request.Ticket))
	}
	hook := s.server.config.Hooks.OnConnect
	if hook == nil {
		s.welcome(now, request)
		return nil
	}
	return s.offload(func(ctx context.Context) func(time.Duration) {
		asked := ConnectRequest{Session: s, Token: request.Token, Ticket: request.Ticket, Data: request.Data}
		err := s.server.guard("OnConnect", func() error { return hook(ctx, &asked) })
		if err == nil {
			err = checkText("a user's ID", asked.User, maxUser)
		}
		return func(now time.Duration) {
			switch {
			case s.phase != greeting:
			case err != nil:
				s.answer(now, request, err)
			default:
				s.mu.Lock()
				s.identity.user, s.identity.rooms = asked.User, asked.Rooms
				s.mu.Unlock()
				s.welcome(now, request)
			}
		}
	})
}

func (s *Session) welcome(now time.Duration, request *codec.Control) {
	s.phase = active
	s.tell(now, &codec.Control{Op: codec.OpReply, ID: request.ID, User: s.identity.user, Limits: &s.server.limits.Limits}, 0)
	if s.server.Draining() {
		s.tell(now, drainNotice(), 0)
	}
}
