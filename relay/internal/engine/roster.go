package engine

import (
	"cmp"
	"slices"
	"sync"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/room"
)

// Member is a session's seat in a room.
type Member struct {
	ID      codec.MemberID
	Session *Session
}

func memberOf(m *room.Member) Member { return Member{m.ID(), m.Profile().Data.(*Session)} }

// MemberInfo is a member as the others see it. Its properties are shared, and never changed.
type MemberInfo struct {
	Member
	Properties codec.Properties
	Away       bool
}

// roster is what other goroutines may read of a room's members. The worker changes it one member at a time.
type roster struct {
	mu      sync.Mutex
	members []MemberInfo // by ID
	host    codec.MemberID
}

func (r *roster) find(id codec.MemberID) (index int, found bool) {
	return slices.BinarySearchFunc(r.members, id, func(m MemberInfo, id codec.MemberID) int { return cmp.Compare(m.ID, id) })
}

// put adds a member or brings it up to date, together with the host that may have changed with it.
func (r *roster) put(m *room.Member, host codec.MemberID) {
	info := MemberInfo{memberOf(m), m.Profile().Properties, m.Away()}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.host = host
	if i, found := r.find(info.ID); found {
		r.members[i] = info
	} else {
		r.members = slices.Insert(r.members, i, info)
	}
}

func (r *roster) remove(id, host codec.MemberID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.host = host
	if i, found := r.find(id); found {
		r.members = slices.Delete(r.members, i, i+1)
	}
	if len(r.members) == 0 {
		r.members = nil
	}
}

func (r *roster) setHost(host codec.MemberID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.host = host
}

func (r *roster) has(id codec.MemberID) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, found := r.find(id)
	return found
}

func (r *roster) read() (members []MemberInfo, host codec.MemberID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.members), r.host
}
