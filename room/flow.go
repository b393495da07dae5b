package room

import (
	"bytes"
	"math"
	"slices"
	"time"

	"github.com/tickrelay/tickrelay/backpressure"
	"github.com/tickrelay/tickrelay/codec"
)

const (
	creditStep = 32 << 10 // credit is reported in steps, so that light senders cause no reports
	// A receiver may hold back traffic that others could take for this long in each window.
	maxHeldBack    = 10 * time.Second
	heldBackWindow = time.Minute
	lightMessage   = 1 << 10
)

// A channel that stays under this rate is not what fills a receiver, and is not slowed for one.
// A member's channels together have twice as much, so that spreading a flood over many gains nothing.
var (
	lightRate       = backpressure.Rate{PerSecond: 8 << 10, Burst: 16 << 10}
	memberLightRate = backpressure.Rate{PerSecond: 16 << 10, Burst: 32 << 10}
)

type heldBack struct {
	windowStart, total time.Duration
	tick               uint64 // the last that was counted
}

// HoldsBackOthers reports whether the member has, for over 10 s within a minute, slowed traffic that
// other members could have taken.
func (m *Member) HoldsBackOthers() bool { return m.heldBack.total > maxHeldBack }

// Waiting returns the bytes from the member that flow control holds back.
func (m *Member) Waiting() int { return m.waitingCost }

// admit routes a message, makes it wait, or drops it.
func (r *Room) admit(now time.Duration, m *Member, message *codec.Message) {
	switch {
	case m.isRelay():
		r.route(m, message)
	case message.Mode.IsReliable():
		c := m.channel(message.Channel)
		if len(c.waiting) == 0 && r.tryReliable(now, m, c, message, true) {
			return
		}
		held := *message
		held.Data, held.To.Members = bytes.Clone(held.Data), slices.Clone(held.To.Members)
		c.waiting = append(c.waiting, held)
		m.addWaiting(held.Cost())
	case m.fanOut.Take(now, r.config.Limits.FanOut, r.fanOutCost(m, message)):
		r.route(m, message)
	default:
		r.dropOverQuota(now, m)
	}
}

func (m *Member) addWaiting(cost int) {
	m.waitingCost += cost
	m.room.config.Limits.Buffered.Add(int64(cost))
}

func (r *Room) fanOutCost(m *Member, message *codec.Message) int {
	const entryOverhead = 4
	return (len(message.Data) + entryOverhead) * max(1, r.countRecipients(m, &message.To))
}

func (r *Room) retryWaiting(now time.Duration, m *Member) {
	for i := 0; m.waitingCost > 0 && i < len(m.channels); i++ {
		c := &m.channels[(i+int(r.tick%256))%len(m.channels)]
		for len(c.waiting) > 0 {
			cost := c.waiting[0].Cost()
			if !r.tryReliable(now, m, c, &c.waiting[0], false) {
				break
			}
			m.addWaiting(-cost)
			c.waiting[0] = codec.Message{}
			c.waiting = c.waiting[1:]
		}
		if len(c.waiting) == 0 {
			c.waiting = nil
		}
	}
}

func (r *Room) tryReliable(now time.Duration, m *Member, c *channel, message *codec.Message, fresh bool) bool {
	limits, cost := r.config.Limits, message.Cost()
	light := fresh && cost <= lightMessage && c.light.Open(now, lightRate) && m.light.Open(now, memberLightRate)
	fanOut := &m.fanOut
	if len(message.Data) > largeMessage {
		fanOut = &m.largeFanOut
	}
	if !r.ending && (!m.messages.Open(now, limits.Messages) || !fanOut.Open(now, limits.FanOut) || !light && r.congested(now, m, &message.To)) {
		return false
	}
	if light {
		c.light.Charge(cost)
		m.light.Charge(cost)
	}
	m.messages.Charge(1)
	fanOut.Charge(r.fanOutCost(m, message))
	r.work.admitted += len(message.Data)
	c.unreported += int32(cost)
	m.unreported += cost
	r.route(m, message)
	return true
}

// congested reports whether a recipient that is still taking data has no headroom left. One message may
// overshoot it, so that a large one gets its credit as a whole.
func (r *Room) congested(now time.Duration, sender *Member, to *codec.Target) bool {
	w := r.work
	if !w.measured {
		w.measured, w.headroom = true, math.MaxInt
		for _, m := range r.members {
			if m.headroom = math.MaxInt; m.queue != nil {
				if bytes, taking := m.queue.Headroom(now, r.config.Limits.Backlog); taking {
					m.headroom, w.headroom = bytes, min(w.headroom, bytes)
				}
			}
		}
	}
	if w.admitted < w.headroom {
		return false
	}
	blocked, othersReady := false, false
	for _, m := range r.members {
		if m.headroom != math.MaxInt && r.addressed(m, sender, to) {
			backlog, _ := m.queue.Backlog(now)
			blocked, othersReady = blocked || w.admitted >= m.headroom, othersReady || backlog < m.headroom/8
		}
	}
	for _, m := range r.members {
		if othersReady && m.headroom <= 0 && r.addressed(m, sender, to) {
			m.heldBack.count(now, r)
		}
	}
	return blocked
}

func (h *heldBack) count(now time.Duration, r *Room) {
	if h.total == 0 || now-h.windowStart > heldBackWindow {
		h.windowStart, h.total = now, 0
	}
	if h.tick != r.tick {
		h.tick, h.total = r.tick, h.total+r.period()
	}
}

// anyFull reports whether a member that is still taking data has no headroom left.
func (r *Room) anyFull(now time.Duration) bool {
	return slices.ContainsFunc(r.members, func(m *Member) bool {
		if m.queue == nil {
			return false
		}
		headroom, taking := m.queue.Headroom(now, r.config.Limits.Backlog)
		return taking && headroom <= 0
	})
}

// waits reports whether the member has messages to route, or credit to get, at a later tick.
func (m *Member) waits() bool {
	return m.waitingCost > 0 || m.unreported >= creditStep && m.queue != nil
}

// reportCredit withholds credit while the relay is out of memory. That stops growth at the senders, and
// lets what is held already drain.
func (r *Room) reportCredit(now time.Duration, m *Member) {
	if m.unreported < creditStep || m.queue == nil || r.outOfMemory() {
		return
	}
	run := codec.NewRun(codec.KindCredit, 0)
	for i := range m.channels {
		if c := &m.channels[i]; c.unreported > 0 {
			run.AppendCredit(c.id, int(c.unreported))
			c.unreported = 0
		}
	}
	m.queue.PushControl(now, run.All(), 0)
	run.Release()
	m.unreported = 0
}
