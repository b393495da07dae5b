package room

import (
	"time"

	"github.com/tickrelay/tickrelay/backpressure"
	"github.com/tickrelay/tickrelay/codec"
)

const (
	creditStep   = 32 << 10 // credit is reported in steps, so that light senders cause no reports
	lightMessage = 1 << 10
	// deliveryOverhead is about the header of a message or a state value in a run.
	deliveryOverhead = 4
)

// A channel that stays under this rate is not what fills a receiver, and is not slowed for one.
// A member's channels together have twice as much, so that spreading a flood over many gains nothing.
var (
	lightRate       = backpressure.Rate{PerSecond: 8 << 10, Burst: 16 << 10}
	memberLightRate = backpressure.Rate{PerSecond: 16 << 10, Burst: 32 << 10}
)

// admit routes a message that has just arrived, holds it back, or drops it.
func (r *Room) admit(now time.Duration, m *Member, message *codec.Message) {
	r.ticker.spend(workPerMessage + len(message.Data)/bytesPerWork)
	switch {
	case m.isRelay():
		r.route(m, message)
	case message.Mode.IsReliable():
		r.admitReliable(now, m, message)
	case m.quotas.FanOut.Take(now, r.config.Limits.FanOut, r.fanOutCost(m, message)):
		r.route(m, message)
	default:
		r.dropOverQuota(now, m)
	}
}

func (r *Room) admitReliable(now time.Duration, m *Member, message *codec.Message) {
	c, cost := m.channel(message.Channel), message.Cost()
	light := cost <= lightMessage && c.light.Open(now, lightRate) && m.quotas.Light.Open(now, memberLightRate)
	if len(c.held) > 0 || !r.mayPass(now, m, message, light) {
		m.holdBack(c, message)
		return
	}
	if light {
		c.light.Charge(cost)
		m.quotas.Light.Charge(cost)
	}
	r.pass(now, m, c, message)
}

// retryWaiting routes what may pass of the member's held messages, each by way of scratch. It reports
// whether it got through all the channels in this slice.
func (r *Room) retryWaiting(now time.Duration, m *Member, scratch *codec.Message) bool {
	count := len(m.channels)
	for turn := 0; m.held > 0 && turn < count; turn++ {
		i := (turn + int(r.ticker.tick%uint64(count))) % count
		for len(m.channels[i].held) > 0 && r.mayPass(now, m, &m.channels[i].held[0], false) {
			m.letGo(&m.channels[i], scratch)
			r.ticker.spend(workPerMessage + len(scratch.Data)/bytesPerWork)
			r.pass(now, m, &m.channels[i], scratch)
			if r.ticker.sliceIsOver() {
				return false
			}
		}
	}
	return true
}

// mayPass asks the sender's quotas, and unless the message is light, its recipients' headroom.
func (r *Room) mayPass(now time.Duration, m *Member, message *codec.Message, light bool) bool {
	if r.ticker.ending {
		return true
	}
	limits := r.config.Limits
	withinQuotas := m.quotas.Messages.Open(now, limits.Messages) && m.fanOutQuota(message).Open(now, limits.FanOut)
	return withinQuotas && (light || !r.isCongested(now, m, &message.To))
}

// pass charges for a reliable message, and routes it. c is not valid afterwards.
func (r *Room) pass(now time.Duration, m *Member, c *channel, message *codec.Message) {
	m.quotas.Messages.Charge(1)
	m.fanOutQuota(message).Charge(r.fanOutCost(m, message))
	c.unreported += int32(message.Cost())
	m.unreported += message.Cost()
	r.snapshot.congestion.admitted += len(message.Data)
	if message.To.Audience == codec.Host {
		r.noteHostMail(now, m)
	}
	r.route(m, message)
}

func (m *Member) fanOutQuota(reliable *codec.Message) *backpressure.Quota {
	if len(reliable.Data) > largeMessage {
		return &m.quotas.LargeFanOut
	}
	return &m.quotas.FanOut
}

func (r *Room) fanOutCost(m *Member, message *codec.Message) int {
	return (len(message.Data) + deliveryOverhead) * max(1, r.countRecipients(m, &message.To))
}

// countRecipients returns no less than the number of members who get a message.
func (r *Room) countRecipients(sender *Member, to *codec.Target) int {
	switch {
	case to.Audience == codec.Host:
		return 1
	case to.Audience == codec.Listed:
		return min(len(to.Members), len(r.members))
	case to.Audience == codec.InGroup:
		return len(r.subscribers(to.Group))
	case to.Audience == codec.Everyone || sender.isRelay():
		return len(r.members)
	}
	return len(r.members) - 1
}

// reportCredit withholds credit while the relay is out of memory. That stops growth at the senders, and
// lets what is held already drain.
func (r *Room) reportCredit(now time.Duration, m *Member) {
	if m.unreported < creditStep || !m.isPresent() || r.meter().Full() {
		return
	}
	run := codec.NewRun(codec.KindCredit, 0)
	for i := range m.channels {
		if c := &m.channels[i]; c.unreported > 0 {
			run.AppendCredit(c.id, int(c.unreported))
			m.unreported -= int(c.unreported)
			c.unreported = 0
		}
	}
	run.Meter(r.meter().Used)
	m.queue.PushControl(now, run.All(), 0)
	run.Release()
}
