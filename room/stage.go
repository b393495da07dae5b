package room

import (
	"sync"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/feed"
	"github.com/tickrelay/tickrelay/internal/recording"
)

const (
	// smallStage is how much a member may have waiting for the tick however full the relay is.
	smallStage = 4 << 10
	// maxPooledStage keeps what a burst has grown from being passed around among quiet rooms.
	maxPooledStage = 1 << 20
	arrivalMemory  = 32
)

// stage is the messages that wait for a tick. The tick takes it whole, as a round, and what arrives
// meanwhile goes to a new one. An idle room holds none.
type stage struct {
	arrivals []arrival
	payloads []byte
	targets  []codec.MemberID
	senders  []sender
	charge   feed.Charge
	tick     uint64        // that its messages are stamped with, once it is a round
	turn     int           // senders that the round is done with
	message  codec.Message // the one being parsed or routed; here, so that it is not allocated
}

// arrival is a staged message. A sender's arrivals form a list.
type arrival struct {
	next                  int32 // index + 1
	payloadAt, payloadEnd int32
	targetsAt, targetsEnd int32
	group                 codec.Group
	mode                  codec.Mode
	audience              codec.Audience
	channel               uint8
}

type sender struct {
	member      *Member
	first, last int32 // arrivals, as index + 1
	retried     bool  // the round has been through what flow control held back
}

var stages = sync.Pool{New: func() any { return new(stage) }}

func (s *stage) memory() int {
	return len(s.payloads) + 4*len(s.targets) + arrivalMemory*len(s.arrivals)
}

// senderOf returns the member's place in the stage that is being filled.
func (s *stage) senderOf(m *Member) *sender {
	if m.stagedAs == 0 {
		s.senders = append(s.senders, sender{member: m})
		m.stagedAs = int32(len(s.senders))
	}
	return &s.senders[m.stagedAs-1]
}

func (s *stage) add(from *Member, message *codec.Message) {
	a := arrival{group: message.To.Group, mode: message.Mode, audience: message.To.Audience, channel: message.Channel}
	a.payloadAt, a.targetsAt = int32(len(s.payloads)), int32(len(s.targets))
	s.payloads = append(s.payloads, message.Data...)
	s.targets = append(s.targets, message.To.Members...)
	a.payloadEnd, a.targetsEnd = int32(len(s.payloads)), int32(len(s.targets))
	s.arrivals = append(s.arrivals, a)

	list, added := s.senderOf(from), int32(len(s.arrivals))
	if list.first == 0 {
		list.first = added
	} else {
		s.arrivals[list.last-1].next = added
	}
	list.last = added
}

// take returns the sender's oldest message, which is valid until the next call.
func (s *stage) take(from *sender) *codec.Message {
	a := &s.arrivals[from.first-1]
	from.first = a.next
	s.message = codec.Message{
		Data: s.payloads[a.payloadAt:a.payloadEnd:a.payloadEnd], Mode: a.mode, Channel: a.channel,
		To: codec.Target{Audience: a.audience, Group: a.group, Members: s.targets[a.targetsAt:a.targetsEnd:a.targetsEnd]},
	}
	return &s.message
}

func (s *stage) release(meter feed.Meter) {
	s.charge.Set(meter.Used, 0)
	if s.memory() > maxPooledStage {
		return
	}
	clear(s.senders)
	*s = stage{arrivals: s.arrivals[:0], payloads: s.payloads[:0], targets: s.targets[:0], senders: s.senders[:0]}
	stages.Put(s)
}

func (r *Room) openStage() *stage {
	if r.staged == nil {
		r.staged = stages.Get().(*stage)
	}
	return r.staged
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
	message := &r.openStage().message
	message.Mode, message.Channel = kind.Mode(reliable), body[0]
	overtaken := message.Mode == codec.Sequenced && m.channel(message.Channel).isOvertaken(order)
	for entries := body[1:]; len(entries) > 0; {
		var err error
		if entries, err = message.Parse(entries); err != nil {
			return err
		}
		if err = m.limits.Check(message); err != nil {
			return err
		}
		if r.isRecorded() {
			r.record(now, recording.OfMessage(m.id, message))
		}
		if overtaken {
			r.counts.OutOfOrder++
		} else if err = r.receiveMessage(now, m, message); err != nil {
			return err
		}
	}
	return nil
}

func (r *Room) receiveMessage(now time.Duration, m *Member, message *codec.Message) error {
	switch {
	case message.Mode.IsReliable():
		if excess := m.Waiting() + message.Cost() - m.limits.Reassembly; excess > 0 && excess > m.inherited() {
			return codec.ProtocolError.With("sent more than its flow-control credit")
		}
	case m.stagedUnreliable > smallStage && r.meter().Full():
		r.dropUnreliable(now, m, codec.OutOfMemory, "unreliable messages are dropped while the relay is out of memory")
		return nil
	case !m.quotas.Messages.Take(now, r.config.Limits.Messages, 1):
		r.dropOverQuota(now, m)
		return nil
	}
	r.stage(now, m, message)
	return nil
}

// Send stages a valid message from the relay itself.
func (r *Room) Send(now time.Duration, message *codec.Message) {
	if r.isRecorded() {
		r.record(now, recording.OfMessage(0, message))
	}
	r.stage(now, &r.relay, message)
}

func (r *Room) stage(now time.Duration, m *Member, message *codec.Message) {
	s := r.openStage()
	s.charge.Set(r.meter().Used, s.memory()+message.Cost())
	s.add(m, message)
	*m.stagedCost(message.Mode) += message.Cost()
	r.ticker.urgent = r.ticker.urgent || message.Urgent
	r.wantTick(now)
}

// takeStaged makes a round of what has arrived. The round before it has ended.
func (r *Room) takeStaged(now time.Duration) {
	round := r.staged
	r.ticker.round, r.staged = round, nil
	r.ticker.urgent = false
	if round == nil {
		return
	}
	round.tick = r.clock.tickAt(now)
	for i := range round.senders {
		round.senders[i].member.stagedAs = 0
	}
}

// addWaitingSenders gives a turn in a new round to those who have sent nothing, but whom flow control holds back.
func (r *Room) addWaitingSenders(now time.Duration) {
	t := &r.ticker
	for _, m := range r.members {
		if !m.waits() || m.hasStaged() {
			continue
		}
		if t.round == nil {
			t.round = stages.Get().(*stage)
			t.round.tick = r.clock.tickAt(now)
		}
		t.round.senders = append(t.round.senders, sender{member: m})
	}
}

// routeRound takes one sender at a time, so that its entries lie together in each run, and it can be
// spared its own by leaving out one range. It reports whether the round has ended.
func (r *Room) routeRound(now time.Duration) bool {
	t := &r.ticker
	round := t.round
	if round == nil {
		return true
	}
	for count := len(round.senders); round.turn < count; round.turn++ {
		// The sender who goes first gets scarce headroom, so that place rotates.
		next := (round.turn + int(round.tick%uint64(count))) % count
		if !r.routeSender(now, round, &round.senders[next]) {
			return false
		}
	}
	round.release(r.meter())
	t.round = nil
	return true
}

// routeSender reports whether it got to the end of the sender's messages in this slice.
func (r *Room) routeSender(now time.Duration, round *stage, from *sender) bool {
	m := from.member
	r.openSnapshot().beginSender(round.tick)
	from.retried = from.retried || m.held == 0 || r.retryWaiting(now, m, &round.message)
	for from.retried && from.first != 0 && !r.ticker.sliceIsOver() {
		message := round.take(from)
		*m.stagedCost(message.Mode) -= message.Cost()
		r.admit(now, m, message)
	}
	if !from.retried || from.first != 0 {
		return false
	}
	r.reportCredit(now, m)
	return true
}

func (r *Room) discardStaged() {
	for _, s := range []*stage{r.staged, r.ticker.round} {
		if s != nil {
			s.release(r.meter())
		}
	}
	r.staged, r.ticker.round = nil, nil
	r.relay.inbox = inbox{}
}
