package session

import (
	"encoding/binary"
	"time"

	"github.com/tickrelay/tickrelay/codec"
)

const (
	maxAckRanges = 64
	// ackEvery bounds a burst's packets between two acknowledgements.
	ackEvery = 16
	// minAckReach is the most packets whose unbroken run takes one byte.
	minAckReach = 63
)

var errMalformed error = &codec.Error{Reason: codec.ProtocolError, Detail: "malformed packet"}

// ackState is what this end has to acknowledge.
type ackState struct {
	seen      window
	arrived   time.Duration // of the highest packet
	due       time.Duration
	reported  [6]uint16 // where the latest acknowledgements began: each packet is reported in about this many
	eliciting uint8
}

func (a *ackState) record(p Packet, arrived time.Duration, stats *Stats) {
	if p.Number >= a.seen.next {
		a.arrived = arrived
		for range min(p.Number-a.seen.next, lossMemory) {
			stats.ReceiveLoss += (1 - stats.ReceiveLoss) / lossMemory
		}
		stats.ReceiveLoss -= stats.ReceiveLoss / lossMemory
	} else {
		stats.ReceiveLoss = max(0, stats.ReceiveLoss-1.0/lossMemory)
		if late := uint16(p.Number); int16(late-a.reported[0]) < 0 {
			a.reported[0] = late
		}
	}
	a.seen.add(p.Number)
}

func (a *ackState) elicit(arrived time.Duration, atOnce bool) {
	if a.eliciting = min(a.eliciting+1, ackEvery); atOnce || a.eliciting == ackEvery {
		a.due = min(a.due, arrived)
	} else {
		a.due = min(a.due, arrived+MaxAckDelay)
	}
}

// append writes the highest packet, its delay, and runs of seen and unseen packets below it.
func (a *ackState) append(b []byte, now time.Duration) []byte {
	end, reach := a.seen.next, uint64(minAckReach)
	for _, from := range a.reported {
		reach = max(reach, uint64(uint16(end)-from))
	}
	floor := end - min(end, reach, windowSize)
	copy(a.reported[1:], a.reported[:])
	a.reported[0], a.due, a.eliciting = uint16(end), Never, 0

	b = binary.LittleEndian.AppendUint16(b, uint16(end-1))
	b = append(b, byte(min(max(0, now-a.arrived)/ackDelayUnit, 255)))
	for ranges := 1; ; ranges++ {
		run := a.seen.runBelow(end, floor, true)
		gap := a.seen.runBelow(end-run, floor, false)
		if end -= run + gap; end == floor || ranges == maxAckRanges {
			return binary.AppendUvarint(b, run<<1)
		}
		b = binary.AppendUvarint(binary.AppendUvarint(b, run<<1|1), gap)
	}
}

func cutUvarint(b []byte, limit uint64) (v uint64, rest []byte, ok bool) {
	v, n := binary.Uvarint(b)
	if n <= 0 || v > limit {
		return 0, nil, false
	}
	return v, b[n:], true
}

// receiveAck applies the acknowledgement at the start of b, and returns what follows it.
func (c *Conn) receiveAck(b []byte, arrived time.Duration) ([]byte, error) {
	if len(b) < 4 {
		return nil, errMalformed
	}
	f := &c.flight
	end := expand16(binary.LittleEndian.Uint16(b), f.packets.next) + 1
	if end == 0 || end > f.packets.next {
		return nil, errFalseAck
	}
	delay, b := b[2], b[3:]
	var highest sentPacket
	if end > f.acked && end > f.packets.first {
		highest = *f.packets.at(end - 1)
	}
	f.acked = max(f.acked, end)
	for more := true; more; {
		run, rest, ok := cutUvarint(b, ReplayWindow<<1|1)
		gap := uint64(0)
		if more = run&1 != 0; more && ok {
			gap, rest, ok = cutUvarint(rest, ReplayWindow)
		}
		if run >>= 1; !ok || run == 0 || run+gap > end {
			return nil, errMalformed
		}
		for n := max(end-run, f.packets.first); n < end; n++ {
			if err := c.acknowledged(f.packets.at(n), arrived); err != nil {
				return nil, err
			}
		}
		end, b = end-run-gap, rest
	}
	if highest.size > 0 && delay < 255 {
		c.sampleRTT(arrived, arrived-highest.at-time.Duration(delay)*ackDelayUnit, int(highest.burst))
	}
	c.settle(arrived)
	return b, nil
}
