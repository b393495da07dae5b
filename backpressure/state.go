package backpressure

import (
	"slices"
	"sync"
	"time"

	"github.com/tickrelay/tickrelay/codec"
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

type phase uint8

const (
	live       phase = iota
	syncing          // the state as of joining goes out reliably; messages wait
	confirming       // "synced" is not acknowledged yet; unreliable data could still overtake it
)

// stateQueue never resends old bytes: it remembers names, and reads the latest value when their turn comes.
type stateQueue struct {
	fresh      []codec.Span // this tick's shared runs
	marked     map[codec.StateID]struct{}
	turns      fifo[codec.StateID]
	initial    []codec.StateID
	synced     *codec.Run
	settled    uint64 // runs from before this tick were acknowledged, or their entries marked
	reread     uint64 // the last tick at which marked entries were sent
	superseded uint64
	freshBytes int32
	phase      phase
}

// markedSize is a guess at an entry's size, which only weighs state against the other classes.
const markedSize = 40

// A scratch entry would otherwise be allocated for each read through the interface.
var statePool = sync.Pool{New: func() any { return new(codec.State) }}

// Join begins a stay in a room, whose control messages so far are already queued. The entries are
// sent, then synced, and only then anything else. The queue takes over the caller's hold on synced.
func (q *Queue) Join(table Table, entries []codec.StateID, synced *codec.Run, ttl time.Duration) {
	q.own()
	q.table, q.state.initial, q.state.synced, q.state.phase = table, entries, synced, syncing
	q.state.settled, q.ttl, q.reliable.syncedUnit = table.Tick(), ttl, 0
}

// PushState queues a shared run of the current tick, and takes a hold on the span. If the next flush
// cannot send all of it, its entries are marked instead.
func (q *Queue) PushState(span codec.Span) {
	q.own()
	q.state.fresh = append(q.state.fresh, span.Retain())
	q.state.freshBytes += int32(span.Size())
}

// MarkState notes that the peer needs the entry's latest value, or word of its removal.
func (q *Queue) MarkState(id codec.StateID) {
	q.own()
	q.state.mark(id)
}

// Settle takes the fate of state that was sent unreliably. What arrived is settled after all that was sent
// before it; what may be lost can be settled early.
func (q *Queue) Settle(span codec.Span, lost bool) {
	if q.table == nil {
		return
	}
	q.own()
	s := &q.state
	if !lost {
		s.settled = max(s.settled, span.Tick())
	}
	for i := 0; lost && i < span.Len(); i++ {
		if id := span.StateID(i); !q.table.Superseded(id, span.Tick()) {
			s.mark(id)
		}
	}
}

// Has reports whether the peer is known to have the entry's value as written at the tick.
func (q *Queue) Has(id codec.StateID, written uint64) bool {
	if q.contents == &noContents {
		return written < q.table.Tick() // only what this tick wrote can be missing
	}
	s := &q.state
	_, marked := s.marked[id]
	return !marked && max(written, s.reread) < s.settled && s.phase == live &&
		len(q.reliable.mentions) == 0 && q.reliable.control.items.len() == 0
}

// Live reports whether the peer has acknowledged its join.
func (q *Queue) Live() bool { return q.table != nil && q.state.phase == live }

func (s *stateQueue) demand() int { return int(s.freshBytes) + markedSize*len(s.marked) }

func (s *stateQueue) mark(id codec.StateID) {
	if _, waiting := s.marked[id]; waiting {
		s.superseded++
		return
	}
	if s.marked == nil {
		s.marked = make(map[codec.StateID]struct{})
	}
	s.marked[id] = struct{}{}
	s.turns.push(id)
}

func (s *stateQueue) deferFresh() {
	for _, span := range s.fresh {
		for i := range span.Len() {
			s.mark(span.StateID(i))
		}
	}
	s.releaseFresh()
}

func (s *stateQueue) releaseFresh() {
	for _, span := range s.fresh {
		span.Release()
	}
	clear(s.fresh)
	s.fresh, s.freshBytes = s.fresh[:0], 0
}

func (s *stateQueue) reset() {
	s.releaseFresh()
	if s.synced != nil {
		s.synced.Release()
	}
	*s = stateQueue{superseded: s.superseded}
}

// advanceState moves a join along, and reports whether the peer is live.
func (q *Queue) advanceState(now time.Duration) bool {
	s, r := &q.state, &q.reliable
	if s.phase == syncing {
		q.sendInitial(now)
	}
	if s.phase == live && len(r.mentions) == 0 {
		return true
	}
	_, acknowledged := q.link.Units()
	r.mentions = slices.DeleteFunc(r.mentions, func(m mention) bool {
		if m.unit <= acknowledged && !m.left && s.phase == live {
			q.table.Resend(m.member) // the peer ignored what arrived before it knew the member
		}
		return m.unit <= acknowledged
	})
	if s.phase == confirming && r.syncedUnit != 0 && r.syncedUnit <= acknowledged {
		s.phase = live
	}
	return s.phase == live
}

// sendInitial reads the table only as fast as the link takes it, so that a room's state need not fit the backlog.
func (q *Queue) sendInitial(now time.Duration) {
	s, r := &q.state, &q.reliable
	entry := statePool.Get().(*codec.State)
	defer statePool.Put(entry)
	for r.control.items.len() == 0 && len(s.initial) > 0 && q.link.Budget(false) > 0 {
		run := codec.NewTickRun(codec.KindState, 0, q.table.Tick())
		for ; len(s.initial) > 0 && run.Size() < 4*packetSize; s.initial = s.initial[1:] {
			if q.table.Read(s.initial[0], entry); !entry.Removed {
				run.AppendState(entry)
			}
		}
		if run.Len() > 0 {
			q.PushControl(now, run.All(), 0)
			r.flushControl(q.link)
		}
		run.Release()
	}
	if len(s.initial) == 0 {
		q.PushControl(now, s.synced.All(), Fence|Barrier|endsSync)
		s.synced.Release()
		s.initial, s.synced, s.phase = nil, nil, confirming
		r.flushControl(q.link)
	}
}

func (q *Queue) flushState(budget int) {
	s := &q.state
	if int(s.freshBytes) > budget || s.demand() > budget && len(s.marked) > 0 {
		s.deferFresh()
	}
	for _, span := range s.fresh {
		sendWhole(q.link, span)
	}
	budget -= int(s.freshBytes)
	s.releaseFresh()
	if len(s.marked) == 0 {
		return
	}
	entry := statePool.Get().(*codec.State)
	for left := s.turns.len(); left > 0 && budget > 0; {
		run := codec.NewTickRun(codec.KindState, 0, q.table.Tick())
		for ; left > 0 && run.Size() < min(budget, 8*packetSize); left-- {
			id := s.turns.pop()
			if q.table.Read(id, entry); entry.Removed && q.reliable.parting(id.Origin) {
				s.turns.push(id) // the removal must not overtake its owner's last value
				continue
			}
			delete(s.marked, id)
			run.AppendState(entry)
		}
		s.reread = q.table.Tick()
		budget -= run.Size()
		sendWhole(q.link, run.All())
		run.Release()
	}
	*entry = codec.State{}
	statePool.Put(entry)
}
