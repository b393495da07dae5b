package engine

import (
	"sync/atomic"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay/internal/sched"
)

// drainEnd is by when a drain ends games: 0 until that is announced, and sched.Never if it has no limit.
type drainEnd struct{ deadline atomic.Int64 }

// advance reports whether the deadline is news: the first, or nearer than the last.
func (d *drainEnd) advance(deadline time.Duration) bool {
	for {
		known := d.deadline.Load()
		if known != 0 && known <= int64(deadline) {
			return false
		}
		if d.deadline.CompareAndSwap(known, max(1, int64(deadline))) {
			return true
		}
	}
}

// notice returns nil until the drain is announced.
func (d *drainEnd) notice(now time.Duration) *codec.Control {
	deadline := time.Duration(d.deadline.Load())
	if deadline == 0 {
		return nil
	}
	notice := &codec.Control{Op: codec.OpNotice, Reason: codec.Draining, Detail: "the relay will shut down when its games have ended"}
	if deadline != sched.Never {
		notice.DeadlineMillis = uint64(max(1, (deadline - now).Milliseconds()))
	}
	return notice
}

// AnnounceDrain tells the members, and all who join later, that the room will end by then. The deadline may be sched.Never.
// It does nothing unless the deadline is nearer than the last.
func (r *Room) AnnounceDrain(deadline time.Duration) {
	r.cell.post(func(now time.Duration) {
		if r.ending == "" && r.drainEnd.advance(deadline) {
			r.logic.Broadcast(now, r.drainEnd.notice(now))
		}
	})
}

// AnnounceDrain is [Room.AnnounceDrain] for a lone relay, where every session ends by then, in a room or not.
// A client that has not connected yet learns it when it does.
func (e *Engine) AnnounceDrain(sessions []*Session, deadline time.Duration) {
	if !e.shared.drainEnd.advance(deadline) {
		return
	}
	for _, s := range sessions {
		s.post(func(now time.Duration) {
			if s.phase == active {
				e.shared.drainEnd.tell(now, s)
			}
		})
	}
}

// tell gives the client the notice, if the drain is announced.
func (d *drainEnd) tell(now time.Duration, s *Session) {
	if notice := d.notice(now); notice != nil {
		s.tell(now, notice, 0)
	}
}
