package engine

import (
	"cmp"
	"slices"
	"sync"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay/internal/directory"
	"github.com/tickrelay/tickrelay/room"
)

// Member is a session's seat in a room.
type Member struct {
	ID      codec.MemberID
	Session *Session
}

func memberOf(m *room.Member) Member { return Member{m.ID(), seatOf(m).session} }

// MemberInfo is a member as the others see it. Its properties are shared, and never changed.
type MemberInfo struct {
	Member
	Properties codec.Properties
	Away       bool

	user string
	seat *seat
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
	info := MemberInfo{memberOf(m), m.Profile().Properties, m.Away(), m.Profile().User, seatOf(m)}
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

// renewSecrets gives a seat its next ticket, in return for the one that was shown, and its next pass. Any may be missing.
func (r *roster) renewSecrets(s *seat, next, shown string, pass *carrier) {
	hash := func(ticket string) (none directory.TicketHash) {
		if ticket == "" {
			return none
		}
		return directory.HashTicket(ticket)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	s.ticket, s.usedTicket, s.carrier = hash(next), hash(shown), pass
}

func (r *roster) revokeUsedTicket(s *seat) {
	r.mu.Lock()
	defer r.mu.Unlock()
	s.usedTicket = directory.TicketHash{}
}

func (r *roster) findTicket(ticket directory.TicketHash, user string) codec.MemberID {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := range r.members {
		if m := &r.members[i]; m.seat.takes(ticket) && m.user == user {
			return m.ID
		}
	}
	return 0
}

func (r *roster) findPass(hash directory.TicketHash) codec.MemberID {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := range r.members {
		if m := &r.members[i]; m.seat.carrier != nil && m.seat.carrier.hash == hash {
			return m.ID
		}
	}
	return 0
}

// findUser prefers, among several seats of one user, one that is away, and then the newest.
func (r *roster) findUser(user string) (found codec.MemberID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	foundAway := false
	for i := range r.members {
		if m := &r.members[i]; m.user == user && (m.Away || !foundAway) {
			found, foundAway = m.ID, m.Away
		}
	}
	return found
}
