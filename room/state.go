package room

import (
	"bytes"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/delta"
	"github.com/tickrelay/tickrelay/internal/recording"
	"github.com/tickrelay/tickrelay/room/internal/board"
)

type stateTable struct {
	byID     map[codec.StateID]*entry
	board    board.Board
	entries  int
	bytes    int
	overflow int          // bytes beyond the members' guaranteed shares
	scratch  codec.State  // the entry being parsed or encoded
	decoded  []byte       // its value, if that came packed
	guarded  *codec.State // the write that OnState is shown
	deltas   deltas
}

func (t *stateTable) add(id codec.StateID) *entry {
	if t.byID == nil {
		t.byID = make(map[codec.StateID]*entry)
	}
	e := &entry{shown: board.Entry{ID: id}}
	t.byID[id] = e
	return e
}

func (r *Room) closeState() {
	r.config.Limits.addState(-r.state.entries, -r.state.bytes)
	r.addBaselineBytes(-r.state.deltas.bytes)
	r.state = stateTable{}
	r.relay.holdings = holdings{}
}

func (r *Room) receiveState(now time.Duration, m *Member, order uint64, body []byte) error {
	if delta.IsPacked(body) {
		return r.receivePacked(now, m, order, body)
	}
	write := &r.state.scratch
	for len(body) > 0 {
		var err error
		if body, err = write.Parse(body); err != nil {
			return err
		}
		if err = r.takeWrite(now, m, write, order); err != nil {
			return err
		}
	}
	write.Data = nil
	return nil
}

// takeWrite returns an error if the member broke the protocol.
func (r *Room) takeWrite(now time.Duration, m *Member, write *codec.State, order uint64) error {
	if err := m.limits.CheckState(write.ID, write.Data); err != nil {
		return err
	}
	if r.isRecorded() {
		r.record(now, recording.OfWrite(m.id, write))
	}
	var refusal error
	if r.rules.OnState == nil {
		refusal = r.write(now, m, write, order)
	} else {
		refusal = r.writeGuarded(now, m, write, order)
	}
	if refusal != nil {
		r.refuse(now, m, write.ID, refusal)
	}
	return nil
}

func (r *Room) refuse(now time.Duration, m *Member, id codec.StateID, why error) {
	r.counts.RefusedState++
	m.refuseWrite(now, id, why)
}

// WriteState sets a valid value as the relay itself, which may write any entry.
func (r *Room) WriteState(now time.Duration, write *codec.State) error {
	if r.isRecorded() {
		r.record(now, recording.OfWrite(0, write))
	}
	return r.write(now, &r.relay, write, 0)
}

func (r *Room) write(now time.Duration, m *Member, write *codec.State, order uint64) error {
	e := r.state.byID[write.ID]
	exists := e != nil && e.exists
	// An heir is not told that an entry is host-owned, so its own options must not undo that.
	if write.Options.HostOwned || exists && e.options.HostOwned && !m.isRelay() {
		write.Options = codec.StateOptions{Group: write.Options.Group, Keep: true, HostOwned: true}
	}
	if !exists {
		return r.create(now, m, write, order)
	}
	if err := checkOwner(m, e); err != nil {
		return err
	}
	if order < e.order && !m.isRelay() {
		return nil // overtaken by a later write
	}
	growth := len(write.Data) - len(e.value())
	if err := r.checkGrowth(e.holder, write.ID, 0, growth); err != nil {
		return err
	}
	r.counts.Messages++
	e.order = max(e.order, order)
	if write.HasOptions && write.Options != e.options {
		r.changeOptions(now, m, e, write.Options)
	}
	if bytes.Equal(write.Data, e.value()) {
		return nil
	}
	if growth != 0 {
		r.account(e.holder, write.ID, 0, growth)
	}
	e.setValue(write.Data)
	e.moved = e.moved || m != e.holder
	r.noteChange(now, e)
	return nil
}

func (r *Room) create(now time.Duration, m *Member, write *codec.State, order uint64) error {
	if !r.mayCreate(m, write) {
		return errNoEntry(write.ID)
	}
	if write.Options.HostOwned && m.lostHost && m.id != r.host {
		return r.CheckHost(m) // or its late writes would bring back what the next host has deleted
	}
	cost := len(write.Data) + entryCost
	owner := m
	if write.Options.HostOwned {
		owner = r.hostOrRelay()
	}
	if err := r.checkGrowth(owner, write.ID, 1, cost); err != nil {
		return err
	}
	if owner != m {
		if err := r.chargeFanOut(now, m, cost); err != nil {
			return err
		}
	}
	r.counts.Messages++
	r.account(m, write.ID, 1, cost)
	e := r.state.byID[write.ID] // one whose deletion is not shown yet
	if e == nil {
		e = r.state.add(write.ID)
	}
	r.hold(e, m)
	e.exists = true
	e.order, e.options = order, write.Options
	e.setValue(write.Data)
	e.moved = e.moved || write.ID.Origin != m.id // its client may have seen an earlier entry of that name
	r.noteChange(now, e)
	if e.options.HostOwned {
		r.passToHost(now, e)
	}
	return nil
}

// mayCreate lets the host use others' IDs too, so that it can make again what it has inherited. A plain
// write under the ID of a member who is still there is more likely a mistake.
func (r *Room) mayCreate(m *Member, write *codec.State) bool {
	origin := write.ID.Origin
	if origin == m.id {
		return true
	}
	wasMember := origin != 0 && origin <= r.seats.lastID
	mayBeInherited := wasMember && (write.Options.Keep || r.Member(origin) == nil) || write.Options.HostOwned && origin == 0
	return m.id == r.host && !m.isRelay() && mayBeInherited
}

// hold makes m the entry's owner.
func (r *Room) hold(e *entry, m *Member) {
	entries, bytes := e.usage()
	if e.holder != nil {
		r.accountToMember(e.holder, e.id(), -entries, -bytes)
		e.holder.remove(e)
	}
	r.accountToMember(m, e.id(), entries, bytes)
	m.add(e)
	e.holder = m
	e.order, e.orphan = 0, false
	r.dropUploadedBaselines(e)
}

// changeOptions cannot wait as a value can, so over the quota the options stay as they are, and the member is told.
func (r *Room) changeOptions(now time.Duration, m *Member, e *entry, options codec.StateOptions) {
	var refusal codec.Reason
	switch {
	case options.HostOwned && r.checkHostTakes(e.id(), e.holder) != nil:
		refusal = codec.StateLimit
	case r.chargeMove(now, m, e) != nil:
		refusal = codec.RateLimited
	}
	if refusal != "" {
		m.warn(now, codec.Control{Reason: refusal, Detail: "the entry keeps its options", Origin: e.id().Origin, Key: e.id().Key})
		return
	}
	e.options = options
	r.noteMove(now, e)
	if options.HostOwned {
		r.passToHost(now, e)
	}
}

func (r *Room) chargeMove(now time.Duration, m *Member, e *entry) error {
	_, bytes := e.usage()
	return r.chargeFanOut(now, m, bytes)
}

func (r *Room) chargeFanOut(now time.Duration, m *Member, bytes int) error {
	if m.isRelay() || m.quotas.FanOut.Take(now, r.config.Limits.FanOut, bytes*len(r.members)) {
		return nil
	}
	return codec.RateLimited.With("the member is over its quota of bytes times recipients")
}

// noteChange has the entry's latest version shown at a tick, in its holder's turn.
func (r *Room) noteChange(now time.Duration, e *entry) {
	if m := e.holder; e.queuedBy != m {
		e.queuedBy = m
		m.changed = append(m.changed, e)
	}
	r.wantTick(now)
}

func (r *Room) noteMove(now time.Duration, e *entry) {
	e.moved = true
	r.noteChange(now, e)
}

func errNoEntry(id codec.StateID) error {
	return codec.StateNotFound.With("member %d has no state entry %d", id.Origin, id.Key)
}

func checkOwner(m *Member, e *entry) error {
	if e.holder != m && !m.isRelay() {
		return codec.NotOwner.With("member %d owns the entry", e.holder.id)
	}
	return nil
}
