package room

import (
	"bytes"
	"slices"

	"github.com/tickrelay/tickrelay/backpressure"
	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/seating"
)

// inbox is the account of what a member has sent that is not routed yet, and its quotas.
type inbox struct {
	quotas   seating.Quotas
	stagedAs int32 // its index + 1 among the senders of the stage that is being filled

	// These are sums of Message.Cost.
	stagedReliable, stagedUnreliable int
	held                             int // back, by flow control
	unreported                       int // routed, and not yet given back as credit; less what an earlier client sent

	channels []channel
}

// channel is a sender's side of one channel.
type channel struct {
	held       []codec.Message // reliable, oldest first
	light      backpressure.Quota
	lastPacket uint64 // of its latest sequenced message
	unreported int32
	id         uint8
	private    bool // a receiver may still have a large message from it under way
}

// channel returns a pointer that is valid until another channel is first used. Routing a message may do
// that, since a hook can change its channel.
func (in *inbox) channel(id uint8) *channel {
	for i := range in.channels {
		if in.channels[i].id == id {
			return &in.channels[i]
		}
	}
	in.channels = append(in.channels, channel{id: id})
	return &in.channels[len(in.channels)-1]
}

// isOvertaken notes a sequenced frame's packet, and reports whether a later one came first.
func (c *channel) isOvertaken(packet uint64) bool {
	c.lastPacket = max(c.lastPacket, packet)
	return packet < c.lastPacket
}

func (in *inbox) stagedCost(mode codec.Mode) *int {
	if mode.IsReliable() {
		return &in.stagedReliable
	}
	return &in.stagedUnreliable
}

func (in *inbox) hasStaged() bool { return in.stagedReliable+in.stagedUnreliable > 0 }

// Waiting returns the reliable bytes from the member that wait for the tick, or that flow control holds back.
func (m *Member) Waiting() int { return m.stagedReliable + m.held }

// waits reports whether the member has messages to route, or credit to get, at a later tick.
func (m *Member) waits() bool { return m.held > 0 || m.unreported >= creditStep && m.isPresent() }

// holdBack keeps a copy of the message, behind the channel's others.
func (m *Member) holdBack(c *channel, message *codec.Message) {
	m.held += message.Cost()
	m.room.meter().Used.Add(int64(message.Cost()))
	kept := *message
	kept.Data, kept.To.Members = bytes.Clone(kept.Data), slices.Clone(kept.To.Members)
	c.held = append(c.held, kept)
}

// letGo moves the channel's oldest held message into the given one.
func (m *Member) letGo(c *channel, into *codec.Message) {
	*into, c.held[0] = c.held[0], codec.Message{}
	c.held = c.held[1:]
	if len(c.held) == 0 {
		c.held = nil
	}
	m.held -= into.Cost()
	m.room.meter().Used.Add(-int64(into.Cost()))
}
