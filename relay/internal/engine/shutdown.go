package engine

import (
	"time"

	"github.com/tickrelay/tickrelay/codec"
)

// Draining reports whether the engine has stopped creating rooms for good.
func (e *Engine) Draining() bool { return e.shared.draining.Load() }

// StopCreating makes it so, and runs the shutdown hook. It reports false if that had happened before.
func (e *Engine) StopCreating() bool {
	s := &e.shared
	if s.draining.Swap(true) {
		return false
	}
	if hook := s.Hooks.OnShutdown; hook != nil {
		_ = s.logs.guard("OnShutdown", func() error { hook(); return nil }) // logged, and there is nothing more to close
	}
	return true
}

// CloseAll ends every room, and closes the sessions with "shutdown" once they have their reliable data, or
// the linger is over.
func (e *Engine) CloseAll(sessions []*Session, linger time.Duration) {
	reason := &codec.Error{Reason: codec.Shutdown}
	for _, entry := range e.shared.local.All() {
		r := RoomOf(entry)
		r.cell.post(func(now time.Duration) {
			r.logic.End(now)
			for _, member := range r.cell.sessions {
				member.closeAfterDrain(now, reason, linger)
			}
			r.end(codec.Shutdown)
		})
	}
	for _, s := range sessions {
		s.post(func(now time.Duration) { s.closeAfterDrain(now, reason, linger) })
	}
}

// OpenRooms returns the number of rooms whose last hooks have not run yet.
func (e *Engine) OpenRooms() int { return int(e.shared.openRooms.Load()) }

// AwaitHooks cancels the contexts of the hooks that still run, and waits until they have returned. It
// follows the end of the workers, which start them.
func (e *Engine) AwaitHooks() { e.shared.background.stop() }
