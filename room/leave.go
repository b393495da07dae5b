package room

import (
	"cmp"
	"slices"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/recording"
)

// recently is how new a value is that a member may well lack. Older ones go in runs of their own, which
// most members are spared.
const recently = 2 * time.Second

// partingStep is how far a member who left is from being forgotten.
type partingStep uint8

const (
	delivering  partingStep = iota // what it sent is not all routed and shown
	partsNow                       // this tick shows its last values
	partsAnyway                    // they were shown by an earlier tick
)

// partingMemory is how long a member who lags may still lack the news of a leave, with the default limits.
const partingMemory = time.Minute

// partings counts the members who have left in this period of partingMemory, and in the one before.
type partings struct {
	period           int64
	current, earlier int32
}

func (p *partings) add(now time.Duration) {
	p.advance(now)
	p.current++
}

func (p *partings) recent(now time.Duration) int {
	p.advance(now)
	return int(p.current + p.earlier)
}

func (p *partings) advance(now time.Duration) {
	switch period := int64(now / partingMemory); {
	case period == p.period+1:
		*p = partings{period: period, earlier: p.current}
	case period > p.period:
		*p = partings{period: period}
	}
}

// Leave unseats a member at once, and stops writing to its queue. The others are told at a later tick,
// after everything reliable that it sent.
func (r *Room) Leave(now time.Duration, m *Member, reason codec.Reason) {
	r.record(now, recording.Event{Type: recording.Left, Member: m.id, Reason: reason})
	plumbing{}.Vacate(r, now, m)
	for _, group := range m.groups {
		r.removeSubscriber(group, m)
	}
	m.groups = nil
	m.seated, m.leaving = false, reason
	r.leaving++
	r.seats.giveBack(m.reader.Seat)
	r.electHost(now)
	r.bequeath(now, m)
	r.wantTick(now)
}

// beginParting picks the leavers that this tick can finish with. It runs before state is published.
func (r *Room) beginParting(now time.Duration) {
	if r.leaving == 0 {
		return
	}
	for _, m := range r.members {
		switch {
		case m.seated:
		case m.held > 0 || m.hasStaged():
			r.wantTick(now)
		case m.parting == delivering:
			m.parting = partsNow
		default:
			m.parting = partsAnyway
		}
	}
}

// finishLeaving tells the others of those leavers, and reports whether it got through them in this slice.
func (r *Room) finishLeaving(now time.Duration) bool {
	for i := 0; r.leaving > 0 && i < len(r.members); {
		m := r.members[i]
		switch {
		case m.parting == delivering:
			i++
		case r.ticker.sliceIsOver():
			return false
		case r.mustLinger(now, m):
			r.wantTick(now)
			i++
		default:
			if r.config.OnLeft != nil { // while its properties and its entries can be read
				r.config.OnLeft(m, m.leaving)
			}
			r.members = slices.Delete(r.members, i, i+1)
			r.part(now, m)
		}
	}
	return true
}

func (r *Room) mustLinger(now time.Duration, leaver *Member) bool {
	// A queue that was flushed in the middle of this tick may have sent an older value under its number,
	// and clients prefer that to a reliable one of the same tick.
	mayBeOverruled := r.ticker.sliced && leaver.parting == partsNow && len(leaver.owned) > 0
	// The last state goes reliably, so much of it waits for headroom as a large message does.
	return mayBeOverruled || leaver.bytes > smallState && r.anyFull(now)
}

func (r *Room) part(now time.Duration, leaver *Member) {
	r.leaving--
	r.partings.add(now)
	leaver.forgetIntroduction()
	r.pushLastState(now, leaver)
	r.pushRemovals(now, leaver)
	left := r.encode(&codec.Control{Op: codec.OpMemberLeft, Member: leaver.id, Reason: leaver.leaving})
	r.offer(left, r.members, func(m *Member) { m.queue.PushParting(now, left.All(), leaver.id) })
	left.Release()
	r.forgetState(leaver)
}

// pushLastState encodes a leaver's last values once, and sends them reliably to those who may lack them.
func (r *Room) pushLastState(now time.Duration, leaver *Member) {
	shown := leaver.shownEntries()
	slices.SortStableFunc(shown, func(a, b *entry) int {
		return cmp.Or(cmp.Compare(a.shown.Options.Group, b.shown.Options.Group), cmp.Compare(a.shown.Written, b.shown.Written))
	})
	r.ticker.spend(len(shown) * workPerEntry)
	for len(shown) > 0 {
		run := r.lastStateRun(now, shown)
		newest := &shown[run.Len()-1].shown
		r.offer(run, r.members, func(m *Member) {
			has := m.queue.Has(newest.ID, newest.Written) && m.queue.Stats().StateKeys == 0
			if m.mayHold(newest.Options.Group) && !has {
				m.queue.PushParting(now, run.All(), leaver.id)
			}
		})
		shown = shown[run.Len():]
		run.Release()
	}
}

// lastStateRun encodes the first entry, and as many of the next as have its group and are as recent.
func (r *Room) lastStateRun(now time.Duration, entries []*entry) *codec.Run {
	firstRecent := r.clock.tickAt(now - recently)
	first := &entries[0].shown
	run := codec.NewTickRun(codec.KindState, 0, r.ticker.tick)
	for _, e := range entries {
		alike := e.shown.Options.Group == first.Options.Group && (e.shown.Written < firstRecent) == (first.Written < firstRecent)
		if !alike || run.Size() >= runTarget {
			break
		}
		r.describe(&e.shown, &r.state.scratch)
		run.AppendState(&r.state.scratch)
	}
	run.Meter(r.meter().Used)
	r.ticker.spend(run.Size() / bytesPerWork)
	return run
}

func (m *Member) shownEntries() []*entry {
	return slices.DeleteFunc(slices.Clone(m.owned), func(e *entry) bool { return !e.shown.IsShown() })
}

// pushRemovals names a leaver's entries, encoded once, to the members whose clients cannot work them out.
func (r *Room) pushRemovals(now time.Duration, leaver *Member) {
	if len(leaver.owned) == 0 || !slices.ContainsFunc(r.members, func(m *Member) bool { return m.needsRemovals }) {
		return
	}
	shown := leaver.shownEntries()
	slices.SortFunc(shown, func(a, b *entry) int {
		return cmp.Or(cmp.Compare(a.shown.Options.Group, b.shown.Options.Group), a.id().Compare(b.id()))
	})
	r.ticker.spend(len(shown) * workPerEntry)
	for len(shown) > 0 {
		run, group := r.removalRun(shown), shown[0].shown.Options.Group
		r.offer(run, r.members, func(m *Member) {
			if m.needsRemovals && m.mayHold(group) {
				m.queue.PushParting(now, run.All(), leaver.id)
			}
		})
		shown = shown[run.Len():]
		run.Release()
	}
}

// removalRun encodes the removal of the first entry, and of as many of the next as have its group.
func (r *Room) removalRun(entries []*entry) *codec.Run {
	run := codec.NewTickRun(codec.KindState, 0, r.ticker.tick)
	for _, e := range entries {
		if e.shown.Options.Group != entries[0].shown.Options.Group || run.Size() >= runTarget {
			break
		}
		run.AppendState(&codec.State{ID: e.id(), Owner: e.id().Origin, Removed: true})
	}
	run.Meter(r.meter().Used)
	return run
}
