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

	OnState func(*Room, Member, *codec.State) error
	// A joiner has no ID yet, and is the subject too.
	OnMemberProperties func(r *Room, from Member, subject codec.MemberID, changes codec.Properties) error
	OnRoomProperties   func(r *Room, from Member, changes codec.Properties) error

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

	OnSessionClosed func(*Session, codec.Reason)
	OnShutdown      func()
}

// observe runs one of a room's hooks on its worker.
func (r *Room) observe(hook string, call func()) {
	r.cell.worker.ExpectDelay()
	r.passing.Unlock()
	defer r.passing.Lock()
	r.runHook(hook, call)
}

// decide is observe for a hook that may refuse. One that has failed refuses everything.
func (r *Room) decide(hook string, call func() error) error {
	var verdict error = codec.InternalError
	if r.observe(hook, func() { verdict = call() }); verdict != nil {
		return r.shared.logs.refusalOf(verdict)
	}
	return nil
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

func (r *Room) decideProperties(from, subject *room.Member, changes codec.Properties) error {
	if subject != nil {
		return r.decideMemberProperties(memberOf(from), subject.ID(), changes)
	}
	if hook := r.shared.Hooks.OnRoomProperties; hook != nil {
		return r.decide("OnRoomProperties", func() error { return hook(r, memberOf(from), changes) })
	}
	return nil
}

func (r *Room) decideMemberProperties(from Member, subject codec.MemberID, changes codec.Properties) error {
	if hook := r.shared.Hooks.OnMemberProperties; hook != nil {
		return r.decide("OnMemberProperties", func() error { return hook(r, from, subject, changes) })
	}
	return nil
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

func (s *Session) notifyClosed(reason codec.Reason) {
	c := s.home.Load()
	hook := c.worker.shared.Hooks.OnSessionClosed
	if hook == nil {
		return
	}
	c.worker.ExpectDelay()
	if r := c.room; r != nil {
		r.passing.Unlock()
		defer r.passing.Lock()
	}
	_ = s.shared().logs.guard("OnSessionClosed", func() error { hook(s, reason); return nil }) // logged, and it has closed
}

// bindRules sets what the logic's config has no place for.
func (r *Room) bindRules() {
	hooks, rules := &r.shared.Hooks, roomPlumbing.Rules(r.logic)
	rules.PinnedHost, rules.Reserved = r.entry.Facts().Info.PinnedHost, r.reserved()
	rules.OnClosed = func() { r.notifyClosed(r.ending) }
	if hooks.OnState != nil {
		rules.OnState = func(from *room.Member, write *codec.State) error {
			return r.decide("OnState", func() error { return hooks.OnState(r, memberOf(from), write) })
		}
	}
	if hooks.OnRoomProperties != nil || hooks.OnMemberProperties != nil {
		rules.OnProperties = r.decideProperties
	}
}
