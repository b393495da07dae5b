package session

import (
	"time"

	"github.com/tickrelay/tickrelay/codec"
)

const (
	lossMemory = 64 // packets that the loss figures average over
	initialRTT = 100 * time.Millisecond
	// maxProbeWait bounds how long a link that has come back goes unnoticed.
	maxProbeWait = 400 * time.Millisecond
	// One in this many packet numbers is skipped while the budget limits the sender.
	skipOneIn = 128
	// QuietAfter is how long a session may go without an acknowledgement before its round trip counts as old.
	QuietAfter = 500 * time.Millisecond
)

// estimate says how far the round trip in the stats can be trusted.
type estimate uint8

const (
	unmeasured estimate = iota
	measured
	outdated // the next sample replaces it
)

var errFalseAck error = &codec.Error{Reason: codec.ProtocolError, Detail: "acknowledged a packet that was never sent"}

type sentPacket struct {
	at        time.Duration
	content   uint64 // number of its first content
	burst     uint32 // bytes of its flush, up to its own end
	size      uint16 // 0 for a skipped number
	contents  uint16
	eliciting bool
	acked     bool
	repeated  bool  // its contents were queued again before it was known to be lost
	trial     bool  // it only shows whether its size passes
	part      uint8 // index + 1, if it holds a part of a unit
}

// content is what a packet carried that matters if it is lost: a unit, or else state.
type content struct {
	unit  uint64
	state codec.Span
}

// flight tracks packets from their sending until they are acknowledged or lost.
type flight struct {
	packets  ring[sentPacket]
	contents ring[content]
	acked    uint64 // one above the highest packet acknowledged
	bytes    int
	quiet    time.Duration // since when nothing was sent or acknowledged
	random   uint32
	probes   uint8 // since the last acknowledgement
	estimate estimate
	announce bool // the next packet must be acknowledged
	limited  bool
}

// maybeSkip leaves out a packet number now and then. A peer that acknowledges blindly, to be sent
// more, acknowledges that one too.
func (f *flight) maybeSkip(now time.Duration) {
	f.random ^= f.random << 13
	f.random ^= f.random >> 17
	f.random ^= f.random << 5
	if f.random%skipOneIn == 0 {
		f.packets.push(sentPacket{at: now, content: f.contents.next})
	}
}

func (f *flight) forgetState() {
	for n := f.contents.first; n < f.contents.next; n++ {
		if held := f.contents.at(n); held.state != (codec.Span{}) {
			held.state.Release()
			held.state = codec.Span{}
		}
	}
}

func (c *Conn) acknowledged(p *sentPacket, now time.Duration) error {
	if p.size == 0 {
		return errFalseAck
	}
	if p.acked {
		return nil
	}
	f := &c.flight
	p.acked = true
	if c.path != nil {
		c.path.acknowledged(p)
	}
	if p.eliciting {
		f.bytes -= int(p.size)
		f.quiet, f.probes = now, 0
		c.budget.Settled(int(p.size), false)
		c.stats.Loss -= c.stats.Loss / lossMemory
	}
	for n := p.content; n < p.content+uint64(p.contents); n++ {
		if number := f.contents.at(n).unit; number != 0 && (p.part == 0 || c.units.acknowledgePart(number, p.part-1)) {
			c.units.acknowledge(number, now)
		}
	}
	return nil
}

func (c *Conn) sampleRTT(now, rtt time.Duration, burst int) {
	rtt = max(rtt, time.Microsecond)
	s := &c.stats
	s.Jitter += ((rtt - s.RTT).Abs() - s.Jitter) / 8
	switch c.flight.estimate {
	case unmeasured:
		s.RTT, s.Jitter = rtt, rtt/4
	case measured:
		s.RTT += (rtt - s.RTT) / 8
	case outdated:
		s.RTT = rtt
	}
	c.flight.estimate = measured
	c.budget.Sample(now, rtt, burst)
}

// MeasureIfQuiet has the next flush draw an acknowledgement, unless traffic keeps the round trip current.
func (c *Conn) MeasureIfQuiet(now time.Duration) {
	if f := &c.flight; f.estimate != unmeasured && f.bytes == 0 && now-f.quiet >= QuietAfter {
		f.estimate, f.announce = outdated, true
	}
}

// patience is how long a packet may take before a later one's arrival shows that it is lost.
func (c *Conn) patience() time.Duration {
	if c.flight.estimate == unmeasured {
		return 2 * initialRTT
	}
	return c.stats.RTT*9/8 + 4*c.stats.Jitter + 2*time.Millisecond
}

func (c *Conn) lossDeadline() time.Duration {
	if f := &c.flight; f.packets.first < f.acked {
		return f.packets.at(f.packets.first).at + c.patience()
	}
	return Never
}

// settle retires packets in order, as far as their fate is known.
func (c *Conn) settle(now time.Duration) {
	for f := &c.flight; f.packets.len() > 0; {
		p := f.packets.at(f.packets.first)
		switch {
		case p.acked || !p.eliciting && p.size > 0:
			c.retire(false)
		case now >= c.lossDeadline():
			if p.eliciting {
				c.noteLoss(now, p)
			}
			c.retire(true)
		default:
			return
		}
	}
}

func (c *Conn) noteLoss(now time.Duration, p *sentPacket) {
	path := c.ownPath()
	if !p.trial && int(p.size) <= path.size { // or its size explains it
		c.budget.Settled(int(p.size), true)
		c.stats.Loss += (1 - c.stats.Loss) / lossMemory
	}
	path.lost(now, p, c.PeerHas(FeatureParts))
}

func (c *Conn) retire(lost bool) {
	f := &c.flight
	p := f.packets.pop()
	if lost && p.eliciting {
		f.bytes -= int(p.size)
		c.repeat(&p)
	}
	for range p.contents {
		if state := f.contents.pop().state; state != (codec.Span{}) {
			c.Queue.Settle(state, false)
			state.Release()
		}
	}
}

// repeat queues a packet's contents again, once.
func (c *Conn) repeat(p *sentPacket) {
	if p.repeated {
		return
	}
	p.repeated = true
	c.flight.announce = c.flight.announce || p.contents == 0 && c.options.IsClient // it may have opened the window
	for n := p.content; n < p.content+uint64(p.contents); n++ {
		held := c.flight.contents.at(n)
		if held.unit != 0 {
			c.units.lose(held.unit)
		} else if held.state != (codec.Span{}) {
			c.stats.Resent++
			c.Queue.Settle(held.state, true)
			held.state.Release()
			held.state = codec.Span{}
		}
	}
}

func (c *Conn) abandonFlight() {
	for f := &c.flight; f.packets.len() > 0; {
		c.retire(!f.packets.at(f.packets.first).acked)
	}
	c.flight.probes = 0
	if c.path != nil {
		c.path.trialOut = false
	}
}

// probeDeadline is when silence calls for a packet that will draw an acknowledgement.
func (c *Conn) probeDeadline() time.Duration {
	f := &c.flight
	if f.bytes == 0 {
		return Never
	}
	wait := c.patience() + MaxAckDelay + 8*time.Millisecond
	const lossyLink, eagerProbes = 0.03, 3
	if max(c.stats.Loss, c.stats.ReceiveLoss) > lossyLink && f.contents.len() > 0 && f.bytes <= 4*MaxDatagram && f.probes < eagerProbes {
		// On a lossy link, repeating a short tail early costs little, and saves a round trip for each loss.
		return f.quiet + min(wait, max(wait/3, MaxAckDelay+8*time.Millisecond))
	}
	return f.quiet + max(wait, min(wait<<min(f.probes, 8), maxProbeWait))
}

// probe repeats the newest contents, since no later packet can show that they were lost.
func (c *Conn) probe(now time.Duration) {
	f := &c.flight
	f.quiet, f.probes, f.announce = now, min(f.probes+1, 100), true
	for n, repeated := f.packets.next, 0; n > f.packets.first && repeated < 2; n-- {
		if p := f.packets.at(n - 1); p.contents > 0 && !p.acked && !p.repeated {
			c.repeat(p)
			repeated++
		}
	}
}
