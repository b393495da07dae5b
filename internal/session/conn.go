package session

import (
	"time"

	"github.com/tickrelay/tickrelay/backpressure"
	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/prefetch"
)

// Options are what a [Conn] must know of its end. Many sessions can share one value.
type Options struct {
	Limits   codec.Limits
	MaxRate  int  // bytes a second that are never exceeded
	IsClient bool // a client names its session in each packet; a relay pads and tests acknowledgements
	// IsMemoryTight may be nil. While it says so, no more units go out than there are records for.
	IsMemoryTight func() bool
}

// Conn is one end of a session. It has one owner at a time. Its [backpressure.Queue] says what to
// send, and the Conn how much, and sends again what was lost.
type Conn struct {
	Queue backpressure.Queue

	options *Options
	cipher  packetCipher
	id      uint64
	out     *Writer // during a flush
	acks    ackState
	inbound inbound
	flight  flight
	units   outbound
	budget  backpressure.Budget
	stats   Stats
	path    *path // nil while MaxDatagram passes

	peerWindow   uint16 // KiB
	window       uint16 // ours
	peerFeatures uint16 // those that this release knows
	active       bool   // data moved since the last Trim
}

// Stats are a session's counters and estimates.
type Stats struct {
	RTT, Jitter              time.Duration
	BytesSent, BytesReceived uint64
	Resent                   uint64  // units and runs of state
	Loss                     float32 // recent share of packets sent
	ReceiveLoss              float32 // recent share of the peer's packets
}

// Init readies the connection.
func (c *Conn) Init(now time.Duration, keys *Keys, options *Options) {
	*c = Conn{options: options, cipher: newPacketCipher(&keys.Send), id: keys.ID, peerWindow: WindowOpen, window: WindowOpen}
	c.SetPeerFeatures(keys.PeerFeatures)
	c.units.ring = ring[unit]{first: 1, next: 1}
	c.inbound.next, c.acks.due = 1, Never
	c.flight.random = keys.Secret | 1
	c.budget.Reset(now, options.MaxRate)
	c.Queue.Init(c, time.Duration(options.Limits.UnreliableTTLMillis)*time.Millisecond)
}

// ID returns the connection ID. It never changes, so any goroutine may ask.
func (c *Conn) ID() uint64 { return c.id }

// SetPeerFeatures is for a peer that names them after its keys are made.
func (c *Conn) SetPeerFeatures(features Features) { c.peerFeatures = uint16(features & OwnFeatures) }

// PeerHas reports whether the other end has the features.
func (c *Conn) PeerHas(features Features) bool { return Features(c.peerFeatures).Has(features) }

// Prefetch asks for what the connection points to, and a packet or a flush will need.
func (c *Conn) Prefetch() {
	prefetch.Behind(c.cipher.aead)
	if packets := &c.flight.packets; packets.len() > 0 {
		prefetch.Whole(packets.at(packets.first))
		prefetch.Whole(packets.at(packets.next))
	}
}

// Stats returns the counters so far.
func (c *Conn) Stats() Stats { return c.stats }

// Rate returns the bytes a second that the path is believed to take.
func (c *Conn) Rate() int { return c.budget.Rate() }

// InFlight returns the bytes that wait for an acknowledgement.
func (c *Conn) InFlight() int { return c.flight.bytes }

// Held returns the bytes that wait for earlier units or for more fragments.
func (c *Conn) Held() int {
	if w := c.inbound.waiting; w != nil {
		return w.heldBytes + w.reliableBytes + w.looseBytes + w.split.bytes
	}
	return 0
}

// Tracked returns the memory of the records of unacknowledged packets and units, beyond what a peer that
// keeps up needs.
func (c *Conn) Tracked() int {
	const packetSize, contentSize, unitSize = 32, 24, 64
	return packetSize*c.flight.packets.excess() + contentSize*c.flight.contents.excess() + unitSize*c.units.ring.excess()
}

// SetWindow tells the peer, from the next packet on, how many KiB it may have under way.
func (c *Conn) SetWindow(now time.Duration, window uint16) {
	if (window > WindowFull) != (c.window > WindowFull) || window <= WindowFull && window != c.window {
		c.flight.announce = true  // a sender that waits for this would not ask again
		if c.acks.seen.next > 0 { // or no acknowledgement could be written, and it would stay due
			c.acks.due = min(c.acks.due, now)
		}
	}
	c.window = window
}

// NewEpoch makes the connection ignore unreliable frames in every packet up to the highest so far, and
// forget the state that it has under way. Both ends call it when a join passes, so that nothing meant for
// the old room surfaces in the new one.
func (c *Conn) NewEpoch() {
	c.inbound.epoch = c.acks.seen.next
	if w := c.inbound.waiting; w != nil {
		w.loose, w.looseBytes = nil, 0
	}
	c.flight.forgetState()
}

// NewPath sends again whatever is under way. With a new address, what was learnt of the path is forgotten.
func (c *Conn) NewPath(now time.Duration, newAddress bool) {
	c.abandonFlight()
	if newAddress {
		c.budget.Reset(now, c.options.MaxRate)
		c.flight.estimate, c.path = unmeasured, nil
	}
}

// SetMaxRate changes the rate that is never exceeded, and starts the budget afresh.
func (c *Conn) SetMaxRate(now time.Duration, rate int) {
	c.options.MaxRate = rate
	c.budget.Reset(now, rate)
}

// Deadline returns when the connection next needs a flush, if nothing arrives and nothing is queued.
func (c *Conn) Deadline(now time.Duration) time.Duration {
	due := min(c.acks.due, c.lossDeadline(), c.probeDeadline())
	if c.inbound.waiting != nil && len(c.inbound.loose) > 0 {
		due = min(due, c.inbound.loose[0].began+looseLife)
	}
	if c.units.resend.len() > 0 || !c.Queue.Empty() {
		wait := pacingInterval
		if c.units.resend.len() == 0 && c.Queue.Stats().Reliable == 0 {
			wait = freshPacingInterval
		}
		if c.peerWindow <= WindowFull || c.flight.probes > 1 {
			wait = 250 * time.Millisecond // only an acknowledgement can help, but stale data must still go
		}
		due = min(due, now+wait)
	}
	return due
}

const (
	// pacingInterval is how often a sender with a reliable backlog spends its budget.
	pacingInterval = 8 * time.Millisecond
	// freshPacingInterval leaves other data to the ticks of a 60 Hz room, which bring newer data anyway.
	freshPacingInterval = 20 * time.Millisecond
)

// Settled reports whether the peer has acknowledged all reliable data.
func (c *Conn) Settled() bool { return c.units.ring.len() == 0 && c.Queue.Stats().Reliable == 0 }

// Trim gives back the memory of bursts that are over, and all if no data has moved since the last call.
func (c *Conn) Trim() {
	idle := !c.active && c.flight.contents.len() == 0 && c.units.ring.len() == 0
	c.Queue.Trim(idle)
	c.flight.packets.trim(idle)
	c.flight.contents.trim(idle)
	c.units.ring.trim(idle)
	c.units.resend.trim(idle)
	if idle && c.inbound.waiting != nil && c.Held() == 0 && len(c.inbound.held) == 0 {
		c.inbound.waiting = nil
	}
	if c.path != nil && c.path.isClear() {
		c.path = nil
	}
	c.active = false
}

// Release gives up every buffer. The connection can still send signals.
func (c *Conn) Release() {
	c.Queue.Close()
	c.flight.forgetState()
	c.abandonFlight()
	c.flight.packets.trim(true)
	c.flight.contents.trim(true)
	for c.units.ring.len() > 0 {
		c.units.ring.pop().span.Release()
	}
	c.units = outbound{ring: ring[unit]{first: c.units.ring.next, next: c.units.ring.next}}
	c.inbound = inbound{next: c.inbound.next}
}
