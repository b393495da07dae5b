package backpressure

import (
	"slices"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/delta"
)

// Table is a room's state as one member sees it.
type Table interface {
	// Tick returns the room's latest tick.
	Tick() uint64
	// Read fills in the entry, which is Removed if it is gone or out of view.
	Read(id codec.StateID, into *codec.State)
	// Superseded reports whether a value from after the tick has been pushed to the member.
	Superseded(id codec.StateID, tick uint64) bool
	// Resend calls [Queue.MarkState] for the entries in view that a member owns.
	Resend(owner codec.MemberID)
}

const (
	// guessedEntrySize only weighs state against the other classes.
	guessedEntrySize = 40
	// maxFreshRuns is more than a tick has for a member of 256 groups, unless its state is megabytes.
	maxFreshRuns = 1024
	// maxPutBack is how many removals may wait by name for a parting. Then the rest waits unread.
	maxPutBack = 256
	// catchUpRunSize is just under a size that runs are pooled in.
	catchUpRunSize = 6 * packetSize
	// maxBaselineOverdraft is how much of a link's time a tick with baselines may take in advance.
	maxBaselineOverdraft = 100 * time.Millisecond
)

// stateQueue never resends old bytes. A peer that keeps up is sent each tick's shared runs. Whatever else
// it lacks is read from the table when its turn comes, so it gets the latest value.
type stateQueue struct {
	initial        []codec.StateID
	initialUnit    uint64 // the latest that carried a part of the state as of the join
	synced         *codec.Run
	settled        uint64 // runs from before this tick were acknowledged, or are known to be lacking
	reread         uint64 // the last tick at which entries were read from the table
	superseded     uint64
	lost           fifo[codec.Span] // what lost datagrams held
	fresh          []codec.Span     // this tick's shared runs
	marks          marks
	marksDue       int // in this flush; those put back wait for the next
	missed         int // entries of the ticks that the peer missed, less those read since
	lostEntries    int
	freshBytes     int
	phase          phase
	owed           bool // the room's cursor may have more
	rereadUnderWay bool // the fate of what was last read is not known yet
	starved        bool // the last flush sent a tick, and left older entries lacking
}

// PushState queues a shared run of the current tick, and takes a hold on the span. If the next flush
// cannot send all of it, its entries are read from the table later.
func (q *Queue) PushState(span codec.Span) {
	q.own()
	s := &q.state
	if len(s.fresh) > 0 && (s.fresh[0].Tick() != span.Tick() || len(s.fresh) == maxFreshRuns) {
		q.missFresh()
	}
	s.fresh = append(s.fresh, span.Retain())
	if receipts := q.receipts(span); receipts != nil {
		s.freshBytes += receipts.Size(span)
	} else {
		s.freshBytes += span.Size()
	}
}

// Receipts is for the relay's links. It returns nil unless the peer takes the span of state in packed form.
func (plumbing) Receipts(q *Queue, span codec.Span) *delta.Receipts { return q.receipts(span) }

func (q *Queue) receipts(span codec.Span) *delta.Receipts {
	if q.source == nil || delta.Of(span) == nil {
		return nil
	}
	return q.source.Receipts()
}

// MarkState notes that the peer needs the entry's latest value, or word of its removal.
func (q *Queue) MarkState(id codec.StateID) {
	q.own()
	if !q.state.marks.add(id) {
		q.state.superseded++
	}
}

func (q *Queue) noteOwed() {
	q.own()
	q.state.owed = q.source != nil
}

// Settle takes the fate of state that was sent unreliably. What arrived is settled after all that was sent
// before it; what may be lost can be settled early.
func (q *Queue) Settle(span codec.Span, lost bool) {
	if q.table == nil {
		return
	}
	q.own()
	s := &q.state
	s.rereadUnderWay = s.rereadUnderWay && span.Tick() < s.reread
	if receipts := q.receipts(span); receipts != nil {
		receipts.Settle(span, lost)
	}
	if !lost {
		s.settled = max(s.settled, span.Tick())
		return
	}
	span = q.withoutSuperseded(span)
	isAnotherFragment := s.lost.len() > 0 && *s.lost.back() == span
	if span.Len() > 0 && !isAnotherFragment {
		s.lost.push(span.Retain())
		s.lostEntries += span.Len()
	}
}

// withoutSuperseded returns the span from its first entry that no newer value has made up for.
func (q *Queue) withoutSuperseded(span codec.Span) codec.Span {
	skipped := 0
	for skipped < span.Len() && q.table.Superseded(span.StateID(skipped), span.Tick()) {
		skipped++
	}
	_, rest := span.Split(skipped)
	return rest
}

// Has reports whether the peer is known to have the entry's value as written at the tick.
func (q *Queue) Has(id codec.StateID, written uint64) bool {
	if q.isIdle() {
		return written < q.table.Tick() // only what this tick wrote can be missing
	}
	s := &q.state
	mayLack := s.owed || s.lost.len() > 0 || s.marks.has(id)
	knowsEveryOwner := len(q.reliable.mentions) == 0 && !q.reliable.control.holdsBefore(q.reliable.lastJoined+1)
	return !mayLack && knowsEveryOwner && s.phase == live && max(written, s.reread) < s.settled
}

// lacking returns about how many entries the peer lacks, besides this tick's.
func (s *stateQueue) lacking() int {
	entries := s.lostEntries + s.marks.len()
	if s.owed {
		entries += max(s.missed, 1)
	}
	return entries
}

func (s *stateQueue) demand() int { return s.freshBytes + guessedEntrySize*s.lacking() }

// missFresh gives up the shared runs. A room remembers that as one tick; a plain table needs each name.
func (q *Queue) missFresh() {
	s := &q.state
	for _, span := range s.fresh {
		if receipts := q.receipts(span); receipts != nil {
			receipts.Miss(span)
		}
		if q.source != nil {
			q.source.Missed(span.Tick())
			s.missed += span.Len()
			s.owed = true
			continue
		}
		for i := range span.Len() {
			q.MarkState(span.StateID(i))
		}
	}
	s.releaseFresh()
}

func (s *stateQueue) sendFresh(link Link) {
	for _, span := range s.fresh {
		sendWhole(link, span)
	}
	s.releaseFresh()
}

func (s *stateQueue) releaseFresh() {
	for _, span := range s.fresh {
		span.Release()
	}
	clear(s.fresh)
	s.fresh = s.fresh[:0]
	s.freshBytes = 0
}

// recountMissed finds out how many of the values in missed ticks have been replaced since.
func (q *Queue) recountMissed() {
	if s := &q.state; s.missed > 0 {
		s.supersede(s.missed - q.source.CountMissed(s.missed))
	}
}

func (s *stateQueue) supersede(missed int) {
	s.missed -= missed
	s.superseded += uint64(missed)
}

func (s *stateQueue) trim() {
	s.fresh = shrunk(s.fresh)
	s.lost.trim()
	s.marks.trim()
}

func (s *stateQueue) reset() {
	s.releaseFresh()
	for _, span := range s.lost.all() {
		span.Release()
	}
	if s.synced != nil {
		s.synced.Release()
	}
	*s = stateQueue{superseded: s.superseded}
}

func (q *Queue) flushState(now time.Duration, budget int) {
	s := &q.state
	sendsTick := s.freshBytes > 0 && q.mayTakeFresh(now, budget)
	if sendsTick {
		budget -= s.freshBytes
		s.sendFresh(q.link)
	} else {
		q.missFresh()
	}
	if s.lacking() > 0 {
		q.catchUp(budget)
	}
	s.starved = sendsTick && s.lacking() > 0
}

func (q *Queue) mayTakeFresh(now time.Duration, budget int) bool {
	s := &q.state
	if s.starved && s.freshBytes > budget/2 && s.demand() > budget {
		return false // or entries that no longer change would never get a turn
	}
	return s.freshBytes <= budget || q.takesWholeTick(now, s.freshBytes) || q.stretchesForBaselines()
}

// stretchesForBaselines reports whether this tick is worth an overdraft. A link that is too slow for whole values
// may keep up with deltas, but it gets their baselines only in whole ticks.
func (q *Queue) stretchesForBaselines() bool {
	s := &q.state
	hasBaselines := func(span codec.Span) bool { return q.receipts(span) != nil && delta.Of(span).HasBaselines() }
	return slices.ContainsFunc(s.fresh, hasBaselines) && q.mayOverdraw(s.freshBytes, maxBaselineOverdraft)
}

// catchUp reads once even with no budget left, since the tick that took it may have made up for everything.
func (q *Queue) catchUp(budget int) {
	s := &q.state
	s.marksDue = s.marks.len()
	reading := q.beginReading()
	defer reading.end()
	for goOn := true; goOn && reading.mayGoOn(); {
		run, more := reading.fill(min(max(budget, 1), catchUpRunSize), (*Queue).nextLacking)
		if run.Len() > 0 {
			s.reread, s.rereadUnderWay = run.All().Tick(), true
			sendWhole(q.link, run.All())
		}
		budget -= run.Size()
		run.Release()
		goOn = more && budget > 0
	}
}

// nextLacking reads the next entry that the peer lacks: of lost datagrams first, which hold memory.
func (q *Queue) nextLacking(into *codec.State) bool {
	for q.nextLost(into) || q.nextMarked(into) || q.nextOwed(into) {
		if !into.Removed || !q.reliable.mayBeParting(into.ID.Origin) {
			return true
		}
		q.state.marks.add(into.ID) // the removal must not overtake its owner's last value
		if q.state.marksDue == 0 && q.state.marks.len() >= maxPutBack {
			return false
		}
	}
	return false
}

func (q *Queue) nextLost(into *codec.State) (found bool) {
	s := &q.state
	for !found && s.lost.len() > 0 {
		oldest := s.lost.front()
		s.lostEntries -= oldest.Len()
		rest := q.withoutSuperseded(*oldest)
		found = rest.Len() > 0
		if found {
			q.table.Read(rest.StateID(0), into)
			_, rest = rest.Split(1)
		}
		*oldest = rest
		s.lostEntries += rest.Len()
		if rest.Len() == 0 {
			s.lost.pop().Release()
		}
	}
	return found
}

func (q *Queue) nextMarked(into *codec.State) bool {
	s := &q.state
	if s.marksDue == 0 {
		return false
	}
	s.marksDue--
	q.table.Read(s.marks.take(), into)
	return true
}

func (q *Queue) nextOwed(into *codec.State) bool {
	s := &q.state
	if s.owed && q.source.NextOwed(into) {
		s.missed = max(0, s.missed-1)
		return true
	}
	s.owed = false
	s.supersede(s.missed)
	return false
}
