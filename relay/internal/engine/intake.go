package engine

import (
	"time"

	"github.com/tickrelay/tickrelay/internal/session"
	"github.com/tickrelay/tickrelay/relay/internal/meter"
	"github.com/tickrelay/tickrelay/relay/internal/sched"
	"github.com/tickrelay/tickrelay/relay/internal/transport"
)

// What a ring holds, and how many packets of one session.
const (
	ringBytes = 8 << 20
	maxInRing = 384 // less than one acknowledgement can report
	// fairInRing get in even when the ring is half full, so that nobody can use up what the others need.
	fairInRing = 3
	// scarceInRing is the most while the relay is out of memory: enough for a game, and for the
	// acknowledgements that free memory.
	scarceInRing = 16
)

// arrival is the tag of an authentic packet in a ring.
type arrival struct {
	session *Session
	from    *transport.Route // nil if it is the session's own
	at      time.Duration
	number  uint64
	flags   byte
	highest bool
}

// Push puts an authentic packet in the ring of an established session's cell. highest says that none
// before it had a higher number. A packet that does not fit is never acknowledged, so what it carried
// reliably is sent again.
func (s *Session) Push(arrived time.Duration, from *transport.Route, packet session.Packet, highest bool) (fitted bool) {
	a := arrival{session: s, at: arrived, number: packet.Number, flags: packet.Flags, highest: highest}
	if !s.link.route.is(from) {
		a.from = new(*from)
	}
	return s.home.Load().push(a, packet.Body)
}

// push also sees that a pass will come for the packet. It is safe for concurrent use.
func (c *cell) push(a arrival, body []byte) (fitted bool) {
	wasEmpty := false
	if limit := c.ringLimit(a.session.inRing.Add(1)); limit > 0 {
		fitted, wasEmpty = c.ring.Push(a, body, limit)
	}
	switch {
	case !fitted:
		a.session.inRing.Add(-1)
	case a.flags&session.FlagPrompt != 0 || a.from != nil:
		c.task.WakeSoon(a.at)
	case wasEmpty:
		c.task.WakeBy(c.nextPass(a.at))
	}
	return fitted
}

// ringLimit returns how full the ring may be for a session's nth waiting packet, or 0 if it must stay out.
func (c *cell) ringLimit(nth int32) int {
	switch {
	case nth <= fairInRing:
		return ringBytes
	case nth > maxInRing || nth > scarceInRing && c.worker.shared.Meter.Full():
		return 0
	}
	return ringBytes / 2
}

// receive takes a packet out of the ring, and returns how much work that was.
func (c *cell) receive(a *arrival, body []byte) sched.Effort {
	s := a.session
	s.inRing.Add(-1)
	if home := s.home.Load(); home != c {
		c.forward(a, body, home)
		return sched.Light
	}
	effort := sched.Light
	if s.adoption != nil {
		c.settle(s.adoption)
		effort = sched.Heavy
	}
	if s.framed != nil {
		return max(effort, s.framed.receive(c, a.at))
	}
	if !c.round.fetched {
		s.prefetch()
	}
	return max(effort, c.worker.receiver.receive(c, a, body))
}

// forward passes on a packet whose session has moved.
func (c *cell) forward(a *arrival, body []byte, home *cell) {
	switch framed := a.session.framed; {
	case home.push(*a, body):
	case framed != nil:
		framed.wakeByCommand()
	default:
		c.counters().Drop(meter.RingFull, 1)
	}
}
