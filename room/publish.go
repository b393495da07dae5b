package room

import (
	"time"

	"github.com/tickrelay/tickrelay/codec"
)

func (m *Member) sees(v *version) bool {
	return v.exists && (v.owner == m.id || m.subscribed(v.options.Group))
}

func (r *Room) show(e *entry) {
	data := setBytes(e.shown.data, e.latest.data)
	e.shown, e.written, e.queuedBy, e.moved = e.latest, r.tick, nil, false
	e.shown.data = data
}

// describe returns the shown version, valid until the next call.
func (r *Room) describe(e *entry) *codec.State {
	r.state.scratch = codec.State{
		ID: e.id, Owner: e.shown.owner, Data: e.shown.data, Age: r.tick - e.written,
		Options: codec.StateOptions{Keep: e.shown.options.Keep},
	}
	return &r.state.scratch
}

// publishState shows what changed since the last tick. New values go in shared runs, one for each group.
// Rarer changes are marked in the queue of each member who saw the entry, or sees it now.
func (r *Room) publishState(now time.Duration) {
	for _, e := range r.state.moved {
		for _, m := range r.members {
			if m.queue != nil && (m.sees(&e.shown) || m.sees(&e.latest)) {
				m.queue.MarkState(e.id)
				r.counts.Deliveries++
			}
		}
		if r.show(e); !e.shown.exists {
			e.unlist()
			delete(r.state.byID, e.id)
		}
	}
	r.state.moved = nil
	r.publishValues(now, &r.relay)
	for _, m := range r.members {
		if len(m.changed) > 0 {
			r.publishValues(now, m)
		}
		if len(m.changed) > 0 || m.waits() {
			r.wantTick(now)
		}
	}
}

// publishValues leaves what is over the member's quota for later ticks, where a newer value may replace it.
func (r *Room) publishValues(now time.Duration, m *Member) {
	deferred := m.changed[:0]
	for _, e := range m.changed {
		if e.queuedBy != m {
			continue
		}
		group := e.latest.options.Group
		cost := (len(e.latest.data) + 4) * len(r.subscribers(group))
		if m.queue != nil && !m.fanOut.Take(now, r.config.Limits.FanOut, cost) {
			deferred = append(deferred, e)
			continue
		}
		r.show(e)
		r.batchFor(m, batchKey{kind: codec.KindState, audience: codec.InGroup, group: group}, nil, false).run.AppendState(r.describe(e))
	}
	clear(m.changed[len(deferred):])
	m.changed = deferred
}

// showRelaysValues gives a room's first member what the relay has just set up, as part of its join.
// With nobody else there, no snapshot is owed.
func (r *Room) showRelaysValues() {
	for _, e := range r.relay.changed {
		if e.queuedBy == &r.relay && !e.moved {
			r.show(e)
		}
	}
}

func (m *Member) visibleState() (ids []codec.StateID) {
	for e := range m.room.entries() {
		if m.sees(&e.shown) {
			ids = append(ids, e.id)
		}
	}
	return ids
}

// pushLastState reliably sends the last values of a member who left, unless m is known to have them.
func (m *Member) pushLastState(now time.Duration, left *Member) {
	for owned := left.owned; len(owned) > 0; {
		run := codec.NewTickRun(codec.KindState, 0, m.room.tick)
		for ; len(owned) > 0 && run.Size() < runTarget; owned = owned[1:] {
			if e := owned[0]; m.sees(&e.shown) && !m.queue.Has(e.id, e.written) {
				run.AppendState(m.room.describe(e))
			}
		}
		if run.Len() > 0 {
			run.Meter(m.room.config.Limits.Buffered)
			m.queue.PushParting(now, run.All(), left.id)
		}
		run.Release()
	}
}

// view is the state table as one member's queue reads it.
type view Member

func (v *view) Tick() uint64 { return v.room.tick }

func (v *view) Read(id codec.StateID, into *codec.State) {
	if e := v.room.state.byID[id]; e != nil && (*Member)(v).sees(&e.shown) {
		*into = *v.room.describe(e)
	} else {
		*into = codec.State{ID: id, Owner: id.Origin, Removed: true, Hidden: e != nil && e.shown.exists}
	}
}

func (v *view) Superseded(id codec.StateID, tick uint64) bool {
	e := v.room.state.byID[id]
	// An owner is not sent its own writes, so these do not make up for a lost change of owner.
	return e != nil && e.written > tick && e.shown.owner != v.id && (*Member)(v).sees(&e.shown)
}

func (v *view) Resend(owner codec.MemberID) {
	for _, m := range v.room.members {
		if m.id != owner {
			continue
		}
		for _, e := range m.owned {
			if (*Member)(v).sees(&e.shown) {
				v.queue.MarkState(e.id)
			}
		}
	}
}
