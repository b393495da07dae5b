package room

import (
	"math"
	"slices"
	"time"

	"github.com/tickrelay/tickrelay/codec"
)

const (
	// A receiver may hold back traffic that others could take for this long in each window.
	maxHeldBack    = 10 * time.Second
	heldBackWindow = time.Minute
	// unlimited is the headroom of a member who takes nothing, and so may delay nobody.
	unlimited = math.MaxInt
	// A member could take more if its backlog is under this part of its headroom.
	readyPart = 8
)

// congestion compares the reliable bytes of one snapshot with what the members have room for.
type congestion struct {
	admitted      int
	leastHeadroom int
	measured      bool
}

// receiver is how a member's queue stood when congestion was last measured, and its record of slowing others.
type receiver struct {
	headroom int

	windowStart, heldBack time.Duration
	lastCounted           uint64 // tick
}

// HoldsBackOthers reports whether the member has, for over 10 s within a minute, slowed traffic that
// other members could have taken.
func (m *Member) HoldsBackOthers() bool { return m.receiver.heldBack > maxHeldBack }

func (rc *receiver) blame(now time.Duration, tick uint64, period time.Duration) {
	if rc.heldBack == 0 || now-rc.windowStart > heldBackWindow {
		rc.windowStart, rc.heldBack = now, 0
	}
	if rc.lastCounted != tick {
		rc.lastCounted = tick
		rc.heldBack += period
	}
}

func (r *Room) headroomOf(now time.Duration, m *Member) int {
	if !m.isPresent() {
		return unlimited
	}
	bytes, taking := m.queue.Headroom(now, r.config.Limits.Backlog)
	if !taking {
		return unlimited
	}
	return bytes
}

func (r *Room) measure(now time.Duration, c *congestion) {
	c.measured, c.leastHeadroom = true, unlimited
	for _, m := range r.members {
		m.receiver.headroom = r.headroomOf(now, m)
		c.leastHeadroom = min(c.leastHeadroom, m.receiver.headroom)
	}
}

// isCongested reports whether a recipient that is still taking data has no headroom left. One message may
// overshoot it, so that a large one gets its credit as a whole.
func (r *Room) isCongested(now time.Duration, sender *Member, to *codec.Target) bool {
	c := &r.snapshot.congestion
	if !c.measured {
		r.measure(now, c)
	}
	if c.admitted < c.leastHeadroom {
		return false
	}
	r.ticker.spend(len(r.members) * (workPerPush + len(to.Members)/bytesPerWork))
	blocked, othersReady := false, false
	for _, m := range r.members {
		if headroom := m.receiver.headroom; headroom != unlimited && r.isAddressed(m, sender, to) {
			backlog, _ := m.queue.Backlog(now)
			blocked = blocked || c.admitted >= headroom
			othersReady = othersReady || backlog < headroom/readyPart
		}
	}
	if othersReady {
		r.blameFull(now, sender, to)
	}
	return blocked
}

func (r *Room) blameFull(now time.Duration, sender *Member, to *codec.Target) {
	for _, m := range r.members {
		if m.receiver.headroom <= 0 && r.isAddressed(m, sender, to) {
			m.receiver.blame(now, r.ticker.tick, r.clock.period())
		}
	}
}

func (r *Room) isAddressed(m, sender *Member, to *codec.Target) bool {
	switch to.Audience {
	case codec.Everyone:
		return true
	case codec.Host:
		return m.id == r.host
	case codec.Listed:
		return slices.Contains(to.Members, m.id)
	case codec.InGroup:
		return m != sender && m.isSubscribed(to.Group)
	case codec.AllExcept:
		return m != sender && !slices.Contains(to.Members, m.id)
	}
	return m != sender
}

// anyFull reports whether a member that is still taking data has no headroom left.
func (r *Room) anyFull(now time.Duration) bool {
	return slices.ContainsFunc(r.members, func(m *Member) bool { return r.headroomOf(now, m) <= 0 })
}
