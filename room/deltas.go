package room

import (
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/delta"
)

const (
	// baselinePatience is how long a new baseline waits for the slowest member. It waits up to twice that.
	baselinePatience = 300 * time.Millisecond
	// bytesPerDeltaWork is how much of a value a unit of work compares.
	bytesPerDeltaWork = 8
)

// deltas is a room's part in sending values as differences. Each entry of each shared run has a serial,
// and a member's receipts say which of those it has.
type deltas struct {
	runs    uint64 // of state, so far
	settled uint64 // all who keep up have acknowledged, or lost, what lies below this serial
	bytes   int    // of baselines
	tidied  time.Duration

	// What lies below overdue is waited for no longer. nextOverdue takes its place at overdueAt.
	overdue, nextOverdue uint64
	overdueAt            time.Duration

	takers int // members
}

func (d *deltas) nextSerial() uint64 { return delta.FirstSerial(d.runs + 1) }

// setTakesDeltas follows each change of the member's client, which has no baselines yet.
func (m *Member) setTakesDeltas(takes bool) {
	d := &m.room.state.deltas
	if m.takesDeltas {
		d.takers--
	}
	if takes {
		d.takers++
	}
	m.takesDeltas, m.receipts = takes, nil
}

// notePacked precedes the push of a run that has a packing.
func (m *Member) notePacked(b *batch) {
	if m.takesDeltas && m.receipts == nil {
		m.receipts = delta.NewReceipts(b.firstSerial, &m.room.deltaCounts.SavedOut)
	}
}

// settleBaselines finds out which baselines may come into use in this tick.
func (r *Room) settleBaselines(now time.Duration) {
	d := &r.state.deltas
	if d.bytes == 0 {
		return
	}
	if now >= d.overdueAt {
		d.overdue, d.nextOverdue, d.overdueAt = d.nextOverdue, d.nextSerial(), now+baselinePatience
	}
	d.settled = d.nextSerial()
	for _, m := range r.members {
		if m.receipts == nil {
			continue
		}
		if awaited, waits := m.receipts.Awaited(); waits {
			d.settled = min(d.settled, max(awaited, d.overdue))
		}
	}
}

// encodeNext returns the entry's next value as it is to be shown in the batch, and the serial of the baseline
// that this needs. The entry still shows its previous value.
func (r *Room) encodeNext(e *entry, b *batch) (coded delta.Coded, needs uint64) {
	value := e.value()
	if !r.usesShownBaselines(e) {
		return delta.Coded{Bytes: value}, 0
	}
	r.ticker.spend(len(value) / bytesPerDeltaWork)
	series := &e.baselines.shown
	series.Promote(r.state.deltas.settled)
	before := series.Size()
	coded, needs = series.Encode(r.snapshot.openCoder(), value, r.ticker.tick, b.firstSerial+uint64(b.run.Len()))
	switch {
	case series.IsFutile() || !r.mayKeepBaseline(value, before/2):
		e.trial.Fail()
		r.dropShownBaselines(e)
	case coded.IsBaseline:
		r.chargeBaselines(e)
	}
	return coded, needs
}

// usesShownBaselines begins to use them if they promise a gain. A new owner or group has none of the old ones.
func (r *Room) usesShownBaselines(e *entry) bool {
	others := r.state.deltas.takers
	if e.holder.takesDeltas {
		others--
	}
	switch {
	case others == 0 || !e.shown.IsShown() || e.shown.Owner != e.holder.id:
		r.dropShownBaselines(e)
		return false
	case e.baselines != nil && e.baselines.isShown:
		return true
	case !e.rewritten || !e.trial.Passes(r.snapshot.openCoder(), e.shown.Data, e.next):
		return false
	case !r.hasRoomForBaselines():
		e.trial.Fail()
		return false
	}
	e.ownBaselines().isShown = true
	return true
}

// appendShown adds an entry to the batch's run. From the first that needs it on, the run also has a packing.
func (b *batch) appendShown(s *codec.State, coded *delta.Coded, needs uint64) {
	if b.packing == nil && !coded.IsPlain() {
		b.packing = delta.Attach(b.run, b.group, b.firstSerial)
	}
	b.run.AppendState(s)
	if b.packing != nil {
		b.packing.Add(s, coded, needs, b.run.Size())
	}
}

// resendState is for a client that could not decode a delta. It is sent what has changed since it joined, whole.
func (r *Room) resendState(m *Member) {
	if !m.isPresent() {
		return
	}
	r.deltaCounts.BaselineMisses++
	if m.receipts != nil {
		m.receipts.Forget(r.state.deltas.nextSerial())
	}
	m.oweSince(m.joinedAt)
}
