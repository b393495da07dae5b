package room

import (
	"time"

	"github.com/tickrelay/tickrelay/backpressure"
	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/seating"
)

// Quotas returns what the member has used, for its client to take along to its next seat.
func (plumbing) Quotas(m *Member) seating.Quotas { return m.quotas }

// SetQuotas has a new member go on with what its client used before.
func (plumbing) SetQuotas(m *Member, quotas seating.Quotas) { m.quotas = quotas }

// Vacate stops writing to a member's queue. The member keeps its seat and all that it owns, and what is
// sent to it is dropped until Reclaim.
func (plumbing) Vacate(r *Room, now time.Duration, m *Member) {
	if m.isPresent() {
		r.reportUndelivered(now, m)
		m.forgetLag()
		r.endSync(m)
		m.setTakesDeltas(false)
		m.queue, m.wake = nil, nil
	}
}

// Reclaim gives a vacated seat to another client, whose queue gets "joined", the roster, the state with
// the member's own, and "synced".
func (plumbing) Reclaim(r *Room, now time.Duration, m *Member, arrival seating.Arrival) {
	r.Flush(now) // what the last client sent comes before anything of this one's
	m.forgetClient()
	m.forgetIntroduction()
	m.away = false
	back := r.encode(&codec.Control{Op: codec.OpMemberBack, Member: m.id, Rejoined: true})
	r.offer(back, r.members, func(other *Member) { other.queue.PushControl(now, back.All(), backpressure.Fence) })
	back.Release()

	r.welcome(now, m, arrival, true)
	r.echoOwnEntries(m)
	r.electHost(now)
}

// CheckReclaim returns why the member's seat cannot be reclaimed yet, or nil.
func (plumbing) CheckReclaim(r *Room, m *Member) error {
	if m.Waiting() > r.config.Limits.Reassembly {
		return codec.TryAgain.With("the room is still delivering what the member sent before")
	}
	return nil
}

// forgetClient drops what was true only of the last client: its numbers, its credit, its baselines and its slowness.
func (m *Member) forgetClient() {
	m.receiver = receiver{}
	m.unreported = -m.held
	for i := range m.channels {
		c := &m.channels[i]
		c.lastPacket, c.unreported = 0, 0
		for j := range c.held {
			c.unreported -= int32(c.held[j].Cost()) // the next client never had this credit
		}
	}
	for _, e := range m.owned {
		e.order = 0
		m.room.dropUploadedBaselines(e)
	}
}

// inherited returns no less than the cost of the messages that wait from the member's earlier clients.
func (m *Member) inherited() (cost int) {
	for i := range m.channels {
		cost -= int(min(m.channels[i].unreported, 0))
	}
	return cost
}

// echoOwnEntries adds to a returning member's initial state what its groups do not cover.
func (r *Room) echoOwnEntries(m *Member) {
	for _, e := range m.owned {
		e.echoed = true
		e.moved = e.moved || e.queuedBy != nil // its latest version is not shown yet, and must follow
		if e.shown.IsShown() && !m.isSubscribed(e.shown.Options.Group) {
			m.lag.own = append(m.lag.own, e)
		}
	}
}
