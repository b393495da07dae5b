package relay

import (
	"context"
	"errors"
	"runtime/debug"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/player"
	"github.com/tickrelay/tickrelay/internal/session"
)

// maxBlockingHooks bounds the goroutines that hooks can hold.
const maxBlockingHooks = 4096

// Hooks let a program take part in what the relay does. Any may be nil, and any may call every method
// of [Server], [Room] and [Session] but Serve, Drain and Close of the server, which wait for hooks.
// A panic is logged, and closes only the session or the room that the hook was called for.
//
// OnConnect, OnCreate and OnJoin run on a goroutine of their own, and may block until ctx ends, which it does
// after [Config.HookTimeout] or when the client goes. To refuse, return a [codec.Reason] or a *[codec.Error],
// which reaches the client, or a *[Redirect]. Any other error is logged, and the client is told "refused".
//
// The hooks from OnRoomCreated to OnRoomClosed must not block, since rooms share a worker. Those of one room
// never run at the same time, so they need no lock among themselves.
type Hooks struct {
	// OnConnect admits a client, and may set the request's User and Rooms.
	OnConnect func(ctx context.Context, request *ConnectRequest) error
	// OnCreate may change the spec, but for its game and version. If two clients race to create one room,
	// it runs for both.
	OnCreate func(ctx context.Context, creator *Session, spec *RoomSpec) error
	// OnJoin runs with a seat reserved. data is the client's own bytes.
	OnJoin func(ctx context.Context, room *Room, joiner *Session, data []byte) error

	// OnRoomCreated runs before the room's other hooks, on the goroutine that creates it.
	OnRoomCreated func(room *Room)
	// OnMessage may change the message, or return false to drop it. Its Data is valid only during the call.
	// A change that [Room.Send] would refuse drops it too. It sees no state writes and no properties.
	OnMessage func(room *Room, from Member, message *codec.Message) bool
	// OnTick runs after the tick's messages. What it sends goes out in the same tick. With it, rooms
	// tick even when idle.
	OnTick   func(room *Room, tick uint64)
	OnJoined func(room *Room, member Member)
	// OnLeft runs after OnMessage has seen the member's last message.
	OnLeft func(room *Room, member Member, reason codec.Reason)
	// OnBackpressure runs when a member begins or ceases to lag: data for it is dropped, or is over a second old.
	OnBackpressure func(room *Room, member Member, lagging bool)
	OnRoomClosed   func(room *Room, reason codec.Reason)

	// OnShutdown runs once, on the goroutine that begins to drain or close the relay, while rooms still
	// deliver what it sends.
	OnShutdown func()
}

// ConnectRequest is what a client presents when it connects.
type ConnectRequest struct {
	Session *Session
	Token   string
	Ticket  []byte // from the redirect that sent the client here
	Data    []byte

	// User may be set to the client's verified identity. Other members see it, and bans use it.
	User string
	// Rooms may be set to the names of the only rooms that the client may join or create. A name that
	// ends in * matches any that begin like it. Nil allows every room.
	Rooms []string
}

// Redirect sends a client to another relay, where it asks again. A hook returns it as an error.
type Redirect struct {
	Address   string // host:port, or tickrelay://KEY@host:port
	WebSocket string // where clients without UDP go instead
	Room      string // for a member to join there, when no request of its own is being redirected
	Ticket    []byte // shown to the other relay's OnConnect; at most 4 KiB
}

func (r *Redirect) Error() string { return "redirect to " + r.Address }

func (r *Redirect) control() (*codec.Control, error) {
	hostPort, key, err := player.ParseAddress(r.Address)
	if err != nil {
		return nil, err
	}
	if len(r.Ticket) > 4<<10 || len(r.WebSocket)+len(r.Room)+len(hostPort) > 4<<10 {
		return nil, errors.New("a redirect's ticket and addresses have at most 4 KiB each")
	}
	message := &codec.Control{Op: codec.OpRedirect, Address: hostPort, WebSocket: r.WebSocket, Room: r.Room, Ticket: r.Ticket}
	if key != nil {
		message.RelayKey = key[:]
	}
	return message, nil
}

var errHookPanicked = &codec.Error{Reason: codec.InternalError, Detail: "the relay failed while handling this"}

func (s *Server) logPanic(hook string, cause any) {
	s.log.Error().Str("hook", hook).Interface("panic", cause).Bytes("stack", debug.Stack()).Msg("hook panicked")
}

// guard runs a hook, and turns its panic into errHookPanicked.
func (s *Server) guard(hook string, call func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			if failure, ok := cause.(error); ok {
				cause = failure.Error()
			}
			s.logPanic(hook, cause)
			err = errHookPanicked
		}
	}()
	return call()
}

// observe runs one of a room's hooks on its worker. After a panic the room's hooks are silent until it has closed.
func (r *Room) observe(hook string, call func()) {
	if !r.panicked.Load() && r.server.guard(hook, func() error { call(); return nil }) != nil {
		r.panicked.Store(true)
		r.Close(codec.InternalError)
	}
}

// offload runs work that may block, and then its result on the session's worker. The session's later
// requests wait meanwhile. If the session is gone by then, the result still runs, to give back what it holds.
func (s *Session) offload(work func(ctx context.Context) func(now time.Duration)) error {
	server := s.server
	if server.blockingHooks.Add(1) > maxBlockingHooks {
		server.blockingHooks.Add(-1)
		return codec.TryAgain.With("the relay is busy")
	}
	ctx, cancel := context.WithTimeout(context.Background(), server.config.HookTimeout)
	s.pending().cancel = cancel
	server.spawn(func() {
		defer server.blockingHooks.Add(-1)
		defer cancel()
		result := work(ctx)
		s.post(func(now time.Duration) {
			s.pending().cancel = nil
			result(now)
			s.resume(now)
		})
	})
	return nil
}

// refusalOf returns what a client is told of an error. Only typed reasons reach it: other text may hold secrets.
func (s *Server) refusalOf(err error) *codec.Error {
	var refusal *codec.Error
	var reason codec.Reason
	switch {
	case errors.As(err, &refusal) && refusal.Reason != "":
		return session.Clip(refusal)
	case errors.As(err, &reason) && reason != "":
		return session.Clip(&codec.Error{Reason: reason})
	case errors.Is(err, context.DeadlineExceeded):
		return codec.TryAgain.With("the relay took too long to decide")
	case !errors.Is(err, context.Canceled):
		s.noisy.Warn().Err(err).Msg("hook refused a client")
	}
	return &codec.Error{Reason: codec.Refused}
}
