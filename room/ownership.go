package room

import (
	"cmp"
	"slices"
	"time"

	"github.com/tickrelay/tickrelay/codec"
)

func (r *Room) lookup(id codec.StateID) (*entry, error) {
	if e := r.state.byID[id]; e != nil && e.exists {
		return e, nil
	}
	return nil, errNoEntry(id)
}

func (r *Room) ownedBy(m *Member, id codec.StateID) (*entry, error) {
	e, err := r.lookup(id)
	if err != nil {
		return nil, err
	}
	return e, checkOwner(m, e)
}

func (r *Room) deleteState(now time.Duration, m *Member, id codec.StateID) error {
	e, err := r.ownedBy(m, id)
	if err != nil {
		return err
	}
	// Its creator's client has no copy of the entry to remove, so only this tells it.
	if m != e.holder && e.holder.isPresent() {
		e.holder.tell(now, &codec.Control{Op: codec.OpNotice, Reason: codec.StateDeleted, Origin: id.Origin, Key: id.Key}, 0)
	}
	entries, bytes := e.usage()
	r.account(e.holder, id, -entries, -bytes)
	e.exists = false
	r.noteMove(now, e)
	return nil
}

func (r *Room) giveState(now time.Duration, m *Member, id codec.StateID, to codec.MemberID) error {
	e, err := r.ownedBy(m, id)
	if err != nil {
		return err
	}
	heir := &r.relay
	if to != 0 || !m.isRelay() {
		if heir, err = r.find(to); err != nil {
			return err
		}
	}
	return r.transfer(now, m, e, heir)
}

// claimState succeeds only while the expected member owns the entry, so of many who claim at once one wins.
func (r *Room) claimState(now time.Duration, m *Member, id codec.StateID, expected codec.MemberID) error {
	e, err := r.lookup(id)
	switch {
	case err != nil:
		return err
	case !e.options.Claimable && e.holder != m:
		return codec.NotOwner.With("the entry is not claimable")
	case e.holder.id != expected:
		return codec.Conflict.With("member %d owns the entry now", e.holder.id)
	}
	return r.transfer(now, m, e, m)
}

func (r *Room) transfer(now time.Duration, by *Member, e *entry, to *Member) error {
	if e.holder == to {
		return nil
	}
	// The bytes are in the room already, so only the count can grow.
	if err := cmp.Or(r.checkGrowth(to, e.id(), 1, 0), r.chargeMove(now, by, e)); err != nil {
		return err
	}
	r.hold(e, to)
	r.noteMove(now, e)
	return nil
}

// bequeath passes a leaving member's kept entries to the host, whatever the host's own limit.
func (r *Room) bequeath(now time.Duration, m *Member) {
	heir := r.Member(r.host)
	if heir == nil {
		heir = &r.relay
	}
	for _, e := range slices.Clone(m.owned) {
		if e.exists && e.options.Keep {
			r.hold(e, heir)
			e.orphan = heir.isRelay()
			r.noteMove(now, e)
		}
	}
}

func (r *Room) adoptOrphans(now time.Duration, host *Member) {
	for i := len(r.relay.owned) - 1; i >= 0; i-- {
		if e := r.relay.owned[i]; e.orphan && e.exists {
			r.hold(e, host)
			r.noteMove(now, e)
		}
	}
}

// forgetState removes a member's entries without a word: clients remove them when told that it left.
func (r *Room) forgetState(m *Member) {
	for _, e := range m.owned {
		entries, bytes := e.usage()
		r.account(m, e.id(), -entries, -bytes)
		delete(r.state.byID, e.id())
		e.queuedBy = nil
		if e.shown.IsShown() {
			r.state.board.Hide(&e.shown)
		}
	}
	m.holdings = holdings{}
}
