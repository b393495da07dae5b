package room

import (
	"slices"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/room/internal/board"
)

// publication is how far a tick has got with showing what changed.
type publication struct {
	holder   int // 0 for the relay, and then an index + 1 in the members
	next     int // in that holder's changes
	deferred int // how many of those before next wait for a later tick; they are at the front
	end      int // where the holder's changes ended when its turn began
}

// publishState shows what changed since the last tick, in shared runs, one for each group. It reports
// whether it got through all of it in this slice.
func (r *Room) publishState(now time.Duration) bool {
	for p := &r.ticker.publication; p.holder <= len(r.members); *p = (publication{holder: p.holder + 1}) {
		m := &r.relay
		if p.holder > 0 {
			m = r.members[p.holder-1]
		}
		if len(m.changed) > 0 && !r.publishChanges(now, m, p) {
			return false
		}
		if len(m.changed) > 0 || m.waits() {
			r.wantTick(now)
		}
	}
	return true
}

func (r *Room) publishChanges(now time.Duration, m *Member, p *publication) (finished bool) {
	if p.next == 0 {
		p.end = len(m.changed)
	}
	for ; p.next < p.end; p.next++ {
		if r.ticker.sliceIsOver() {
			return false
		}
		e := m.changed[p.next]
		switch {
		case e.queuedBy != m:
		case r.mayPublish(now, e):
			r.publish(e)
		default:
			m.changed[p.deferred] = e
			p.deferred++
		}
	}
	m.changed = slices.Delete(m.changed, p.deferred, p.end)
	return true
}

// mayPublish leaves a value that is over its owner's quota for later ticks, where a newer one may replace it.
func (r *Room) mayPublish(now time.Duration, e *entry) bool {
	r.ticker.spend(1)
	if e.shown.IsShown() && e.shown.Written == r.ticker.tick {
		return false // it changed hands in the middle of this tick, and a tick names one value
	}
	if e.moved || !e.holder.isPresent() {
		return true // a move was charged for when it was asked for
	}
	cost := (len(e.value()) + deliveryOverhead) * len(r.subscribers(e.options.Group))
	return e.holder.quotas.FanOut.Take(now, r.config.Limits.FanOut, cost)
}

func (r *Room) publish(e *entry) {
	r.ticker.spend(workPerEntry + len(e.value())/bytesPerWork)
	if e.moved {
		r.publishMove(e)
	} else if e.corrected {
		r.echo(e)
	}
	if !e.exists {
		e.queuedBy = nil
		r.dropBaselines(e)
		e.holder.remove(e)
		delete(r.state.byID, e.id())
		return
	}
	s := r.openSnapshot()
	b := s.batchOfGroup(e.options.Group, r.ticker.tick)
	if b.firstSerial == 0 {
		b.firstSerial = r.state.deltas.nextSerial()
		r.state.deltas.runs++
	}
	s.spare(b, e.holder)
	r.countNewBatch(b)
	coded, needs := r.encodeNext(e, b)
	r.show(e)
	r.describe(&e.shown, &r.state.scratch)
	b.appendShown(&r.state.scratch, &coded, needs)
}

// publishMove sees to those whom the entry's shared run will not reach: its owners, old and new, and the
// members of a group that it leaves.
func (r *Room) publishMove(e *entry) {
	wasEchoed := e.echoed
	if e.exists {
		r.echo(e)
	}
	if !e.shown.IsShown() {
		return
	}
	if !e.exists || e.shown.Owner != e.holder.id {
		r.tellFormerOwner(e, wasEchoed)
	}
	if !e.exists || e.options.Group != e.shown.Options.Group {
		r.state.board.Hide(&e.shown)
		r.recordRemoval(e)
	}
}

func (r *Room) echo(e *entry) {
	r.tellOwner(e.holder, e)
	e.echoed = true
}

// tellFormerOwner spares a client the removal of an entry of which it has no copy.
func (r *Room) tellFormerOwner(e *entry, hasCopy bool) {
	former := r.Member(e.shown.Owner)
	if former != nil && (hasCopy || e.exists && former.isSubscribed(e.options.Group)) {
		r.tellOwner(former, e)
	}
}

func (r *Room) tellOwner(owner *Member, e *entry) {
	if owner.isPresent() {
		owner.queue.MarkState(e.id())
		r.counts.Deliveries++
	}
}

// recordRemoval is for an entry that has left the group that it was shown in.
func (r *Room) recordRemoval(e *entry) {
	s, group := r.openSnapshot(), e.shown.Options.Group
	s.readers = s.readers[:0]
	for _, m := range r.members {
		stillSees := e.exists && m.isSubscribed(e.options.Group)
		losesIt := m.isPresent() && m.id != e.shown.Owner && m.mayHold(group) && !stillSees
		if losesIt {
			r.counts.Deliveries++
		}
		if losesIt || m.hasRemovalsToRead() {
			s.readers = append(s.readers, m.owe())
		}
	}
	r.state.board.Remove(board.Removal{ID: e.id(), Group: group}, s.readers)
	clear(s.readers)
	r.ticker.spend(len(r.members))
}

func (r *Room) show(e *entry) {
	e.showValue()
	e.shown.Owner, e.shown.Options = e.holder.id, e.options
	e.shown.Written = r.ticker.tick
	e.queuedBy, e.moved, e.corrected = nil, false, false
	r.state.board.Show(&e.shown)
}

// describe fills in an entry as it travels. The value is borrowed.
func (r *Room) describe(e *board.Entry, into *codec.State) {
	*into = codec.State{
		ID: e.ID, Owner: e.Owner, Data: e.Data, Age: r.ticker.tick - e.Written,
		Options: codec.StateOptions{Keep: e.Options.Keep},
	}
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
