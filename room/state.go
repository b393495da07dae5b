package room

import (
	"bytes"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/tickrelay/tickrelay/codec"
)

const (
	// entryCost is counted with each value, so that empty ones are bounded too.
	entryCost = 64
	// smallState is what a member may hold however full the relay is.
	smallState = 4 << 10
	// relayKeys is the limit of member 0, which may hold a whole world.
	relayKeys = 1 << 16
)

type version struct {
	data    []byte
	owner   codec.MemberID
	options codec.StateOptions
	exists  bool
}

// entry has two versions, so that what members are sent changes only at a tick, and a tick names one value.
type entry struct {
	id            codec.StateID
	shown, latest version
	written       uint64  // the tick of shown
	order         uint64  // the unit of its owner's latest write
	holder        *Member // the latest owner
	queuedBy      *Member
	place         int32 // in its holder's list
	moved         bool  // more than its value changed, so a shared run will not do
	orphan        bool  // kept while the room had no host
}

func (e *entry) cost() int {
	if !e.latest.exists {
		return 0
	}
	return len(e.latest.data) + entryCost
}

type stateTable struct {
	byID     map[codec.StateID]*entry
	moved    []*entry
	bytes    int
	overflow int // bytes beyond the members' guaranteed shares
	scratch  codec.State
}

// holdings are a member's entries.
type holdings struct {
	owned             []*entry // includes deletions that are not shown yet
	changed           []*entry
	created, received int32 // entries; each has the limit, so that what others hand over takes none of its own
	bytes             int32
}

// holders returns everyone who can own state: the members, and the relay.
func (r *Room) holders() []*Member { return append(slices.Clip(r.members), &r.relay) }

func (r *Room) entries() iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		for _, m := range r.holders() {
			for _, e := range m.owned {
				if !yield(e) {
					return
				}
			}
		}
	}
}

func (r *Room) overflowOf(bytes int) int {
	return max(0, bytes-r.config.Limits.StateBytes/2/r.config.Capacity)
}

// keys returns the count that the entry belongs to while m holds it.
func (m *Member) keys(id codec.StateID) *int32 {
	if id.Origin == m.id {
		return &m.created
	}
	return &m.received
}

func (r *Room) account(m *Member, id codec.StateID, keys, bytes int) {
	r.state.overflow += r.overflowOf(int(m.bytes)+bytes) - r.overflowOf(int(m.bytes))
	r.state.bytes += bytes
	*m.keys(id) += int32(keys)
	m.bytes += int32(bytes)
	r.config.Limits.addState(bytes)
}

func (r *Room) checkGrowth(m *Member, id codec.StateID, keys, bytes int) error {
	limits, maxKeys := r.config.Limits, r.config.Limits.StateKeys
	if m.isRelay() {
		maxKeys = max(maxKeys, relayKeys)
	}
	overflow := r.overflowOf(int(m.bytes)+bytes) - r.overflowOf(int(m.bytes))
	switch {
	case keys > 0 && int(*m.keys(id)) >= maxKeys:
		return codec.StateLimit.With("a member owns at most %d state entries of its own, and as many of others", maxKeys)
	case bytes <= 0:
		return nil
	case overflow > 0 && r.state.overflow+overflow > limits.StateBytes/2 || r.state.bytes+bytes > limits.StateBytes:
		return codec.StateLimit.With("the room holds at most %d bytes of state", limits.StateBytes)
	case int(m.bytes)+bytes > smallState && (r.outOfMemory() || limits.state.Load() > limits.Memory/2):
		// State never drains, so it may not take the memory that messages need.
		return codec.OutOfMemory
	}
	return nil
}

func (e *entry) unlist() {
	owned := e.holder.owned
	last := owned[len(owned)-1]
	owned[e.place], last.place = last, e.place
	owned[len(owned)-1] = nil
	e.holder.owned = owned[:len(owned)-1]
}

// hold makes m the entry's owner.
func (r *Room) hold(e *entry, m *Member) {
	if e.holder != nil {
		r.account(e.holder, e.id, -min(e.cost(), 1), -e.cost())
		e.unlist()
	}
	e.holder, e.place, e.latest.owner, e.order, e.orphan = m, int32(len(m.owned)), m.id, 0, false
	m.owned = append(m.owned, e)
	r.account(m, e.id, min(e.cost(), 1), e.cost())
}

// mayMove charges a change of options to the member's quota. Such a change cannot wait as a value can,
// so over the quota the options stay as they are, and the member is told.
func (r *Room) mayMove(now time.Duration, m *Member, e *entry) bool {
	err := r.chargeMove(now, m, e)
	if err != nil {
		m.notify(now, codec.Control{Reason: codec.RateLimited, Detail: "the entry keeps its options", Origin: e.id.Origin, Key: e.id.Key})
	}
	return err == nil
}

func (r *Room) chargeMove(now time.Duration, m *Member, e *entry) error {
	if m.isRelay() || m.fanOut.Take(now, r.config.Limits.FanOut, e.cost()*len(r.members)) {
		return nil
	}
	return codec.RateLimited.With("the member is over its quota of bytes times recipients")
}

func (r *Room) markMoved(now time.Duration, e *entry) {
	if !e.moved {
		e.moved, r.state.moved = true, append(r.state.moved, e)
	}
	r.wantTick(now)
}

func (r *Room) receiveState(now time.Duration, m *Member, order uint64, body []byte) (err error) {
	for write := &r.state.scratch; len(body) > 0; {
		if body, err = write.Parse(body); err == nil {
			err = r.config.Limits.CheckState(write.ID, write.Data)
		}
		if err != nil {
			return err
		}
		if err := r.write(now, m, write, order); err != nil {
			r.counts.RefusedState++
			notice := codec.Control{Reason: codec.OutOfMemory, Origin: write.ID.Origin, Key: write.ID.Key}
			if refusal := (*codec.Error)(nil); errors.As(err, &refusal) {
				notice.Reason, notice.Detail = refusal.Reason, refusal.Detail
			}
			m.notify(now, notice)
		}
		write.Data = nil
	}
	return nil
}

// WriteState sets a valid value as the relay itself, which may write any entry.
func (r *Room) WriteState(now time.Duration, write *codec.State) error {
	return r.write(now, &r.relay, write, 0)
}

func (r *Room) write(now time.Duration, m *Member, write *codec.State, order uint64) error {
	e := r.state.byID[write.ID]
	if e == nil || !e.latest.exists {
		var err error
		if e, err = r.create(now, m, write, e); err != nil {
			return err
		}
	} else if err := checkOwner(m, e); err != nil {
		return err
	} else if order < e.order && !m.isRelay() {
		return nil // overtaken by a later write
	} else if err := r.checkGrowth(e.holder, e.id, 0, len(write.Data)-len(e.latest.data)); err != nil {
		return err
	}
	r.counts.Messages++
	e.order = max(e.order, order)
	if write.HasOptions && write.Options != e.latest.options && r.mayMove(now, m, e) {
		e.latest.options = write.Options
		r.markMoved(now, e)
	} else if e.shown.exists && bytes.Equal(write.Data, e.latest.data) {
		return nil
	}
	r.account(e.holder, e.id, 0, len(write.Data)-len(e.latest.data))
	e.latest.data = setBytes(e.latest.data, write.Data)
	if m != e.holder {
		r.markMoved(now, e)
	} else if e.queuedBy != m && !e.moved {
		e.queuedBy, m.changed = m, append(m.changed, e)
		r.wantTick(now)
	}
	return nil
}

// setBytes reuses dst unless that would keep much more memory than is counted.
func setBytes(dst, src []byte) []byte {
	if cap(dst) > 2*len(src)+entryCost {
		dst = nil
	}
	return append(dst[:0], src...)
}

// create makes an empty entry. deleted is one of the same name whose removal is not shown yet, or nil.
func (r *Room) create(now time.Duration, m *Member, write *codec.State, deleted *entry) (*entry, error) {
	if write.ID.Origin != m.id {
		return nil, errNoEntry(write.ID)
	}
	if err := r.checkGrowth(m, write.ID, 1, len(write.Data)+entryCost); err != nil {
		return nil, err
	}
	e := deleted
	if e == nil {
		if e = (&entry{id: write.ID}); r.state.byID == nil {
			r.state.byID = make(map[codec.StateID]*entry)
		}
		r.state.byID[e.id] = e
	} else {
		r.markMoved(now, e)
	}
	r.hold(e, m)
	e.latest = version{owner: m.id, options: write.Options, exists: true}
	r.account(m, e.id, 1, entryCost)
	return e, nil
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
