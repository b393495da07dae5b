package room

import "github.com/tickrelay/tickrelay/codec"

// State returns an entry's latest version, which the next tick may not have shown yet. Its value is borrowed.
func (plumbing) State(r *Room, id codec.StateID) (_ codec.State, exists bool) {
	e, err := r.lookup(id)
	if err != nil {
		return codec.State{}, false
	}
	return codec.State{ID: id, Owner: e.holder.id, Data: e.value(), Options: e.options}, true
}

// StateIDs names the entries, in no order.
func (plumbing) StateIDs(r *Room) []codec.StateID {
	ids := make([]codec.StateID, 0, r.state.entries)
	for id, e := range r.state.byID {
		if e.exists {
			ids = append(ids, id)
		}
	}
	return ids
}

// MemberProperties also finds a member who is leaving, until OnLeft has returned. The map is replaced, never changed.
func (plumbing) MemberProperties(r *Room, id codec.MemberID) codec.Properties {
	if i, found := r.indexOf(id); found {
		return r.members[i].profile.Properties
	}
	return nil
}
