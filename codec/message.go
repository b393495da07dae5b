package codec

import (
	"encoding/binary"
	"math"
)

// Message is what a member sends. The zero value of each field is a sensible default.
type Message struct {
	Data    []byte
	Mode    Mode
	Channel uint8  // channels are independent: a loss on one delays no other
	To      Target // the other members, unless set
	Urgent  bool   // flush the room now, without waiting for its tick
}

// Cost is the flow-control credit that a reliable message takes. It is more than the payload, so
// that empty messages are bounded too.
func (m *Message) Cost() int { return len(m.Data) + 4*len(m.To.Members) + 64 }

// Parse reads the first entry of a client's run into Data, To and Urgent, and returns the entries
// after it. Data borrows b, and To.Members is reused.
func (m *Message) Parse(b []byte) (rest []byte, err error) {
	entry, rest := cutEntry(b)
	m.Urgent = m.To.parse(&entry)
	m.Data = entry.rest
	return rest, entry.err()
}

// AppendMessage adds an entry to a client's run.
func (r *Run) AppendMessage(m *Message) {
	var scratch [32]byte
	r.appendEntry(indexEntry{}, m.To.append(scratch[:0], m.Urgent), m.Data)
}

// AppendDelivery adds an entry to a relay's run.
func (r *Run) AppendDelivery(from MemberID, data []byte) {
	var scratch [binary.MaxVarintLen32]byte
	r.appendEntry(indexEntry{sender: from}, binary.AppendUvarint(scratch[:0], uint64(from)), data)
}

// ParseDelivery reads the first entry of a relay's run, and returns the entries after it. data borrows b.
func ParseDelivery(b []byte) (from MemberID, data, rest []byte, err error) {
	entry, rest := cutEntry(b)
	from = MemberID(entry.uvarint(maxMemberID))
	return from, entry.rest, rest, entry.err()
}

// AppendCredit adds to a credit run: the relay has taken this much [Message.Cost] from the channel.
func (r *Run) AppendCredit(channel uint8, cost int) {
	var scratch [2 * binary.MaxVarintLen32]byte
	fields := binary.AppendUvarint(scratch[:0], uint64(channel))
	r.appendEntry(indexEntry{}, binary.AppendUvarint(fields, uint64(cost)), nil)
}

// ParseCredit reads the first entry of a credit run, and returns the entries after it.
func ParseCredit(b []byte) (channel uint8, cost int, rest []byte, err error) {
	entry, rest := cutEntry(b)
	channel = uint8(entry.uvarint(math.MaxUint8))
	cost = int(entry.uvarint(math.MaxInt32))
	return channel, cost, rest, entry.err()
}
