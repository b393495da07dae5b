package engine

import (
	"context"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/room"
)

// Hooks are those of relay.Hooks, which says when each runs, in the engine's terms. Any may be nil.
type Hooks struct {
	// OnConnect returns the user, and the rooms that it may enter, which the engine keeps.
	OnConnect func(ctx context.Context, s *Session, connect *codec.Control) (user string, rooms []string, err error)
	OnCreate  func(ctx context.Context, creator *Session, spec *RoomSpec) error
	// The joiner has an ID only if it comes back to its seat.
	OnJoin func(ctx context.Context, r *Room, joiner Member, data []byte) error

	OnRoomCreated  func(*Room)
	OnMessage      func(*Room, Member, *codec.Message) bool
	OnTick         func(r *Room, tick uint64)
	OnJoined       func(*Room, Member)
	OnRejoined     func(*Room, Member)
	OnLeft         func(*Room, Member, codec.Reason)
	OnBackpressure func(r *Room, m Member, lagging bool)
	OnRoomClosed   func(*Room, codec.Reason)

	OnSave    func(*Room) ([]byte, error)
	OnRestore func(r *Room, value []byte) error
	// OnCarriedOn runs when a client's new session takes the place of its former one, or of a stand-in.
	OnCarriedOn func(former, next *Session)

	OnShutdown func()
}

// observe runs one of a room's hooks on its worker.
func (r *Room) observe(hook string, call func()) {
	r.cell.worker.ExpectDelay()
	r.runHook(hook, call)
}

// runHook keeps a room's hooks silent from a panic until it has closed.
func (r *Room) runHook(hook string, call func()) {
	if r.muted {
		return
	}
	if r.shared.logs.guard(hook, func() error { call(); return nil }) != nil {
		r.closeForFailedHook()
	}
}

// announce runs the created hook, once. Until then the room's cell does nothing, so it never waits for this.
func (r *Room) announce() {
	r.announcement.Do(func() {
		r.shared.logs.all.Debug().Str("game", r.entry.Game).Str("room", r.entry.Name).Msg("room created")
		if from := r.restoration; from != nil && r.shared.Hooks.OnRestore != nil {
			r.notifyRestored(from)
		} else if hook := r.shared.Hooks.OnRoomCreated; hook != nil {
			r.runHook("OnRoomCreated", func() { hook(r) })
		}
		r.restoration = nil
		r.announced.Store(true)
		r.cell.wakeSoon()
	})
}

func (r *Room) closeForFailedHook() {
	r.muted = true
	r.Close(codec.InternalError)
}

func (r *Room) notifyRestored(from *restoration) {
	from.err = r.shared.logs.guard("OnRestore", func() error { return r.shared.Hooks.OnRestore(r, from.Value) })
	if from.err != nil {
		r.closeForFailedHook()
	}
}

// bindHooks passes on the hooks that the room's logic calls.
func (r *Room) bindHooks(config *room.Config) {
	hooks := &r.shared.Hooks
	if hooks.OnMessage != nil {
		config.OnMessage = func(from *room.Member, message *codec.Message) (pass bool) {
			r.observe("OnMessage", func() { pass = hooks.OnMessage(r, memberOf(from), message) })
			return pass
		}
	}
	if hooks.OnTick != nil {
		config.OnTick = func(tick uint64) {
			r.observe("OnTick", func() { hooks.OnTick(r, tick) })
			r.cell.runCommandsNow()
		}
	}
	if hooks.OnLeft != nil {
		config.OnLeft = func(m *room.Member, reason codec.Reason) {
			r.observe("OnLeft", func() { hooks.OnLeft(r, memberOf(m), reason) })
		}
	}
}

func (r *Room) notifyJoined(m *room.Member) {
	if hook := r.shared.Hooks.OnJoined; hook != nil {
		r.observe("OnJoined", func() { hook(r, memberOf(m)) })
	}
}

func (r *Room) notifyRejoined(m *room.Member) {
	if hook := r.shared.Hooks.OnRejoined; hook != nil {
		r.observe("OnRejoined", func() { hook(r, memberOf(m)) })
	}
}

func (r *Room) notifyBackpressure(m *room.Member, lagging bool) {
	if hook := r.shared.Hooks.OnBackpressure; hook != nil {
		r.observe("OnBackpressure", func() { hook(r, memberOf(m), lagging) })
	}
}

func (r *Room) notifyClosed(reason codec.Reason) {
	r.shared.logs.all.Debug().Str("game", r.entry.Game).Str("room", r.entry.Name).Str("reason", string(reason)).Msg("room closed")
	if hook := r.shared.Hooks.OnRoomClosed; hook != nil {
		r.muted = false // the program must hear that its room is gone
		r.observe("OnRoomClosed", func() { hook(r, reason) })
	}
}
