package backpressure

import (
	"slices"
	"time"

	"github.com/tickrelay/tickrelay/codec"
)

type phase uint8

const (
	live       phase = iota
	syncing          // the state as of joining goes out reliably; messages wait
	confirming       // "synced" is not acknowledged yet; unreliable data could still overtake it
)

// initialRunSize is small, since a control message that comes later waits behind the run.
const initialRunSize = 4 * packetSize

// tableFollower is a link that reads the table too.
type tableFollower interface{ Follow(Table) }

// Join begins a stay in a room, whose control messages so far are already queued. The entries are
// sent, then synced, and only then anything else. The queue takes over the caller's hold on synced.
func (q *Queue) Join(table Table, entries []codec.StateID, synced *codec.Run, ttl time.Duration) {
	q.own()
	q.table, q.ttl = table, ttl
	q.state.initial, q.state.synced = entries, synced
	q.state.phase = syncing
	q.reliable.syncedUnit = 0
	q.bindTable()
	if follower, follows := q.link.(tableFollower); follows {
		follower.Follow(table)
	}
	if q.source == nil {
		return
	}
	if roster := q.source.Attach(q.noteOwed); roster != nil {
		q.reliable.pushRoster(roster)
	}
}

// Live reports whether the peer has acknowledged its join.
func (q *Queue) Live() bool { return q.table != nil && q.state.phase == live }

// advanceJoin moves the peer's join along, and its knowledge of others' joins. It reports whether the peer is live.
func (q *Queue) advanceJoin(now time.Duration) bool {
	s, r := &q.state, &q.reliable
	if s.phase == live && len(r.mentions) == 0 {
		return true
	}
	if s.phase == syncing {
		q.sendInitial(now)
	}
	_, acknowledged := q.link.Units()
	q.settleMentions(acknowledged)
	if s.phase == confirming && r.syncedUnit != 0 && r.syncedUnit <= acknowledged {
		s.phase = live
	}
	return s.phase == live
}

func (q *Queue) settleMentions(acknowledged uint64) {
	r, settled := &q.reliable, 0
	for _, m := range r.mentions {
		if m.unit > acknowledged {
			break
		}
		if !m.left && q.state.phase == live {
			q.table.Resend(m.member) // the peer ignored what arrived before it knew the member
		}
		settled++
	}
	r.mentions = slices.Delete(r.mentions, 0, settled)
}

// sendInitial reads the table only as fast as the link takes it, so that a room's state need not fit the backlog.
func (q *Queue) sendInitial(now time.Duration) {
	reading := q.beginReading()
	defer reading.end()
	for q.state.phase == syncing && q.reliable.control.items.len() == 0 && q.link.Budget(false) > 0 && reading.mayGoOn() {
		run, more := reading.fill(initialRunSize, (*Queue).nextInitial)
		if run.Len() > 0 {
			q.PushControl(now, run.All(), 0)
		}
		run.Release()
		if !more {
			q.pushSynced(now)
		}
		q.flushControl()
		q.state.initialUnit = q.reliable.control.lastUnit
	}
}

func (q *Queue) nextInitial(into *codec.State) bool {
	for s := &q.state; len(s.initial) > 0; {
		q.table.Read(s.initial[0], into)
		s.initial = s.initial[1:]
		if !into.Removed {
			return true
		}
	}
	return q.source != nil && q.source.NextInitial(into)
}

func (q *Queue) pushSynced(now time.Duration) {
	s := &q.state
	q.PushControl(now, s.synced.All(), Fence|Barrier|endsSync)
	s.synced.Release()
	s.initial, s.synced = nil, nil
	s.phase = confirming
}
