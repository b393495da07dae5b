package engine

import (
	"cmp"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay/internal/sched"
)

// vacancies counts the vacant seats of all rooms. The relay, and each address, may have as many as sessions.
type vacancies struct {
	mu        sync.Mutex
	total     int
	byAddress map[netip.Prefix]int
}

func (v *vacancies) add(address netip.Prefix, limits *Config) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.total >= limits.MaxSessions || v.byAddress[address] >= limits.MaxSessionsPerAddress {
		return false
	}
	v.count(address)
	return true
}

// force is add whatever the limits.
func (v *vacancies) force(address netip.Prefix) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.count(address)
}

func (v *vacancies) count(address netip.Prefix) {
	if v.byAddress == nil {
		v.byAddress = map[netip.Prefix]int{}
	}
	v.total++
	v.byAddress[address]++
}

func (v *vacancies) remove(address netip.Prefix) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.total--
	v.byAddress[address]--
	if v.byAddress[address] == 0 {
		delete(v.byAddress, address)
	}
}

// keepVacant keeps a seat whose client was last heard at that running time. It reports false if there
// are too many.
func (r *Room) keepVacant(s *seat, heard time.Duration) bool {
	s.vacatedFrom = s.session.link.route.prefix()
	if !r.shared.vacancies.add(s.vacatedFrom, &r.shared.Config) {
		return false
	}
	r.listVacant(s, heard+r.seatTimeout())
	return true
}

func (r *Room) listVacant(s *seat, expires time.Duration) {
	s.expires = expires
	at, _ := slices.BinarySearchFunc(r.vacant, s.expires, func(other *seat, expires time.Duration) int { return cmp.Compare(other.expires, expires) })
	r.vacant = slices.Insert(r.vacant, at, s)
}

func (r *Room) forgetVacancy(s *seat) {
	if s.isVacant() {
		s.expires = 0
		r.vacant = slices.DeleteFunc(r.vacant, func(other *seat) bool { return other == s })
		r.shared.vacancies.remove(s.vacatedFrom)
	}
}

// nextVacancyEnd returns when a vacant seat is next lost.
func (r *Room) nextVacancyEnd() time.Duration {
	if len(r.vacant) == 0 {
		return sched.Never
	}
	return r.cell.pauses.Real(r.vacant[0].expires)
}

// endVacancies gives up the vacant seats that are due by then. It reports false if the slice ran out first.
func (r *Room) endVacancies(now, dueBy time.Duration, reason codec.Reason, slice *sched.Slice) (done bool) {
	for len(r.vacant) > 0 && r.nextVacancyEnd() <= dueBy {
		r.unseat(now, r.vacant[0].member, reason)
		if !slice.Allows(sched.Heavy) {
			return false
		}
	}
	return true
}
