package room

import (
	"sync"
	"time"

	"github.com/tickrelay/tickrelay/backpressure"
	"github.com/tickrelay/tickrelay/codec"
)

// workspace is the memory that a room needs between a message's arrival and its fan-out. An idle room holds none.
type workspace struct {
	arrivals []arrival
	payloads []byte
	targets  []codec.MemberID
	senders  []*Member
	snapshot
	parsed codec.Message
	routed codec.Message
}

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

func (r *Room) workspace() *workspace {
	if r.work == nil {
		r.work = workspaces.Get().(*workspace)
	}
	return r.work
}

// arrival is a message that waits for the tick. A sender's arrivals form a list.
type arrival struct {
	next                  int32 // index + 1
	payloadAt, payloadEnd int32
	targetsAt, targetsEnd int32
	group                 codec.Group
	mode                  codec.Mode
	audience              codec.Audience
	channel               uint8
}

// inbox is what a member has sent that is not routed yet, and its quotas.
type inbox struct {
	first, last int32 // arrivals, as index + 1
	channels    []channel
	stagedCost  int // of reliable arrivals
	waitingCost int // of what flow control holds back
	unreported  int // credit

	messages, fanOut, light, notices backpressure.Quota
	// One large message can overdraw a quota for seconds, which must not stop its sender's other traffic.
	largeFanOut backpressure.Quota
	heldBack    heldBack
	headroom    int
}

// channel is a sender's side of one channel.
type channel struct {
	waiting    []codec.Message // reliable, oldest first
	light      backpressure.Quota
	lastPacket uint64 // of its latest sequenced message
	unreported int32
	id         uint8
	private    bool // a receiver may still have a large message from it under way
}

func (m *Member) channel(id uint8) *channel {
	for i := range m.channels {
		if m.channels[i].id == id {
			return &m.channels[i]
		}
	}
	m.channels = append(m.channels, channel{id: id})
	return &m.channels[len(m.channels)-1]
}

// Receive takes the body of a frame of messages or state from a member, and copies what it keeps. order
// is the frame's unit if it is reliable, else its packet. An error means that the member broke the protocol.
func (r *Room) Receive(now time.Duration, m *Member, kind codec.Kind, reliable bool, order uint64, body []byte) error {
	if kind == codec.KindState && reliable {
		return r.receiveState(now, m, order, body)
	}
	if kind != codec.KindMessages && kind != codec.KindInOrder || len(body) == 0 {
		return codec.ProtocolError.With("unexpected frame of kind %d", kind)
	}
	message := &r.workspace().parsed
	message.Mode, message.Channel, body = kind.Mode(reliable), body[0], body[1:]
	late := false
	if message.Mode == codec.Sequenced {
		c := m.channel(message.Channel)
		late, c.lastPacket = order < c.lastPacket, max(order, c.lastPacket)
	}
	for len(body) > 0 {
		var err error
		if body, err = message.Parse(body); err == nil {
			err = r.config.Limits.Check(message)
		}
		switch {
		case err != nil:
			return err
		case late:
			r.counts.OutOfOrder++
			continue
		case reliable:
			if m.stagedCost += message.Cost(); m.stagedCost+m.waitingCost > r.config.Limits.Reassembly {
				return codec.ProtocolError.With("sent more than its flow-control credit")
			}
		case !m.messages.Take(now, r.config.Limits.Messages, 1):
			r.dropOverQuota(now, m)
			continue
		}
		r.stage(now, m, message)
	}
	return nil
}

// Send stages a valid message from the relay itself.
func (r *Room) Send(now time.Duration, message *codec.Message) { r.stage(now, &r.relay, message) }

func (r *Room) stage(now time.Duration, m *Member, message *codec.Message) {
	w := r.workspace()
	a := arrival{
		payloadAt: int32(len(w.payloads)), targetsAt: int32(len(w.targets)),
		group: message.To.Group, mode: message.Mode, audience: message.To.Audience, channel: message.Channel,
	}
	w.payloads, w.targets = append(w.payloads, message.Data...), append(w.targets, message.To.Members...)
	a.payloadEnd, a.targetsEnd = int32(len(w.payloads)), int32(len(w.targets))
	w.arrivals = append(w.arrivals, a)
	if index := int32(len(w.arrivals)); m.first == 0 {
		m.first, m.last = index, index
		w.senders = append(w.senders, m)
	} else {
		w.arrivals[m.last-1].next, m.last = index, index
	}
	r.urgent = r.urgent || message.Urgent
	r.wantTick(now)
}

// routeStaged takes one sender at a time, so that its entries lie together in each run, and it can be
// spared its own by leaving out one range. With retry, what flow control holds back is tried again.
func (r *Room) routeStaged(now time.Duration, retry bool) {
	r.urgent = false
	w := r.workspace()
	w.tick = r.tickAt(now)
	for _, m := range r.members {
		if retry && m.waits() && m.first == 0 {
			w.senders = append(w.senders, m)
		}
	}
	// The sender who goes first gets scarce headroom, so that place rotates.
	for i := range w.senders {
		m := w.senders[(i+int(r.tick%uint64(len(w.senders))))%len(w.senders)]
		r.retryWaiting(now, m)
		for next := m.first; next != 0; next = w.arrivals[next-1].next {
			a := &w.arrivals[next-1]
			w.routed = codec.Message{
				Data: w.payloads[a.payloadAt:a.payloadEnd:a.payloadEnd], Mode: a.mode, Channel: a.channel,
				To: codec.Target{Audience: a.audience, Group: a.group, Members: w.targets[a.targetsAt:a.targetsEnd:a.targetsEnd]},
			}
			r.admit(now, m, &w.routed)
		}
		m.first, m.stagedCost = 0, 0
		r.reportCredit(now, m)
	}
	clear(w.senders)
	w.arrivals, w.payloads, w.targets, w.senders = w.arrivals[:0], w.payloads[:0], w.targets[:0], w.senders[:0]
}

var noticeRate = backpressure.Rate{PerSecond: 2, Burst: 16}

// notify tells a member of a refusal that has no request to answer.
func (m *Member) notify(now time.Duration, notice codec.Control) {
	if m.queue != nil && m.notices.Take(now, noticeRate, 1) {
		sent := notice
		sent.Op = codec.OpNotice
		m.tell(now, &sent, 0)
	}
}

func (r *Room) dropOverQuota(now time.Duration, m *Member) {
	r.counts.OverQuota++
	m.notify(now, codec.Control{Reason: codec.RateLimited, Detail: "unreliable messages over the quota are dropped"})
}
