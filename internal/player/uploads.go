package player

import (
	"bytes"
	"slices"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/delta"
	"github.com/tickrelay/tickrelay/internal/session"
)

const (
	// noticeDoubt outlasts the refusals that a relay leaves unsaid after a notice.
	noticeDoubt = time.Second
	// uploadedBaselineLife is shorter than the relay's.
	uploadedBaselineLife = 30 * time.Second
	// maxAwaitedRounds is about a second's.
	maxAwaitedRounds = 64
)

// uploads is what the relay has been sent of the client's writes, so that the next can be a delta, or nothing.
// The writes that leave together are a round.
type uploads struct {
	entries map[codec.StateID]*upload
	round   uint64
	unsent  bool           // the latest round waits in the queue
	awaited []awaitedRound // oldest first
	settled uint64         // the relay has all rounds below this one
	// Before this time the relay may have refused a write, or another member may have had the entry.
	doubtedUntil time.Duration
	packed       delta.Writes
}

type awaitedRound struct{ round, lastUnit uint64 }

// upload is the latest write to an entry.
type upload struct {
	value      []byte
	series     *delta.Series // nil unless deltas gain something
	at         time.Duration
	options    codec.StateOptions
	trial      delta.Trial
	hasOptions bool
	doubted    bool // the entry may have another value by now
	wasDelta   bool
}

// doubt has the entry's next write sent, whatever it holds.
func (u *uploads) doubt(id codec.StateID) {
	if last := u.entries[id]; last != nil {
		last.doubted = true
	}
}

// doubtAll does so for all entries, until that time.
func (u *uploads) doubtAll(until time.Duration) { u.doubtedUntil = max(u.doubtedUntil, until) }

func (u *uploads) repeats(last *upload, write *codec.State) bool {
	sameOptions := !write.HasOptions || last.hasOptions && write.Options == last.options
	return !last.doubted && last.at > u.doubtedUntil && sameOptions && bytes.Equal(write.Data, last.value)
}

// trackRounds follows each flush, and precedes each round.
func (p *Player) trackRounds() {
	u := &p.outbox.uploads
	sent, acknowledged := p.conn.Units()
	if u.unsent && !p.conn.Queue.HoldsWrites() {
		u.awaited = append(u.awaited[:min(len(u.awaited), maxAwaitedRounds-1)], awaitedRound{u.round, sent})
		u.unsent = false
	}
	arrived := 0
	for ; arrived < len(u.awaited) && u.awaited[arrived].lastUnit <= acknowledged; arrived++ {
		u.settled = u.awaited[arrived].round + 1
	}
	u.awaited = slices.Delete(u.awaited, 0, arrived)
}

// uploadRound queues the writes that change something. From the first that needs it on, they go packed.
func (p *Player) uploadRound(now time.Duration, writes []codec.State) {
	u, coder := &p.outbox.uploads, delta.NewCoder()
	defer coder.Release()
	p.trackRounds()
	u.round++
	plain, isPacking := writeRuns{push: func(run codec.Span) { p.conn.Queue.Push(now, run, true) }}, false
	for i := range writes {
		write := &writes[i]
		coded, changes := p.encodeWrite(now, coder, write)
		if !changes {
			continue
		}
		if !isPacking && coded.IsPlain() {
			plain.add(write)
			continue
		}
		if !isPacking {
			plain.end()
			u.packed.Reset(u.round)
			isPacking = true
		}
		for !u.packed.Add(write, &coded, session.MaxEntry) {
			p.pushPacked(now)
		}
	}
	plain.end()
	if isPacking {
		p.pushPacked(now)
		u.unsent = true
	}
}

func (p *Player) pushPacked(now time.Duration) {
	u, run := &p.outbox.uploads, codec.NewRun(codec.KindState, 0)
	codecPlumbing.AppendEncoded(run, u.packed.Body())
	p.conn.Queue.Push(now, run.All(), true)
	run.Release()
	u.packed.Reset(u.round)
}

// encodeWrite returns the value as it is to be sent, or false if the relay has it already.
func (p *Player) encodeWrite(now time.Duration, coder *delta.Coder, write *codec.State) (coded delta.Coded, changes bool) {
	u, coded := &p.outbox.uploads, delta.Coded{Bytes: write.Data}
	last := u.entries[write.ID]
	switch {
	case last == nil:
		if u.entries == nil || len(u.entries) > 2*p.maxWritten() { // the rest were refused, or are gone
			u.entries = map[codec.StateID]*upload{}
		}
		last = new(upload)
		u.entries[write.ID] = last
	case u.repeats(last, write):
		return coded, false
	case p.hasDeltas():
		coded = u.encode(now, coder, last, write.Data)
	}
	last.value, last.at, last.doubted = append(last.value[:0], write.Data...), now, false
	last.options, last.hasOptions, last.wasDelta = write.Options, write.HasOptions, coded.Form != delta.Whole
	return coded, true
}

func (u *uploads) encode(now time.Duration, coder *delta.Coder, last *upload, value []byte) delta.Coded {
	if now-last.at > uploadedBaselineLife {
		last.series = nil
	}
	if last.series == nil {
		if !last.trial.Passes(coder, last.value, value) {
			return delta.Coded{Bytes: value}
		}
		last.series = new(delta.Series)
	}
	last.series.Promote(u.settled)
	coded, _ := last.series.Encode(coder, value, u.round, u.round)
	if last.series.IsFutile() {
		last.series = nil
		last.trial.Fail()
	}
	return coded
}

// rewrite takes an origin and a key for each entry whose baselines the relay lacks, or is about to drop.
func (p *Player) rewrite(names []uint32) {
	o := &p.outbox
	for ; len(names) >= 2; names = names[2:] {
		id := codec.StateID{Origin: codec.MemberID(names[0]), Key: names[1]}
		last := o.uploads.entries[id]
		if last == nil {
			continue
		}
		last.series = nil
		last.trial.Postpone()
		last.doubted = last.doubted || last.wasDelta
		if _, isQueued := o.index[id]; last.wasDelta && !isQueued {
			o.queue(id, last.value)
		}
	}
}
