package session

import (
	"time"

	"github.com/tickrelay/tickrelay/codec"
)

// CarryOn gives the connection the keys of a new session. Its streams go on, and what was under way is sent again.
func (c *Conn) CarryOn(now time.Duration, keys *Keys) {
	former := *c
	c.Init(now, keys, former.options)
	c.TakeStreams(now, &former)
	c.stats = former.stats // the first sample replaces the round trip
}

// Rest takes the place of a flush between two sessions. It sends nothing, and the queue still lets go of what is stale.
func (c *Conn) Rest(now time.Duration, w *Writer) {
	c.Begin(now, w)
	w.budget, w.dataBudget = 0, 0
	c.Queue.Flush(now)
	c.End()
}

// TakeStreams has a new connection go on with another's units, queue and options. That one is left with none.
func (c *Conn) TakeStreams(now time.Duration, former *Conn) {
	former.abandonFlight()
	c.TakeOptions(former)
	c.units, former.units = former.units, outbound{ring: ring[unit]{first: 1, next: 1}}
	c.units.progress = now
	c.units.forgetParts()
	c.inbound, former.inbound = inbound{next: former.inbound.next, waiting: former.inbound.waiting}, inbound{next: 1}
	if w := c.inbound.waiting; w != nil {
		w.loose, w.looseBytes, w.split = nil, 0, splitUnits{}
	}
	queuePlumbing.TakeOver(&c.Queue, &former.Queue)
	c.active = true
}

// TakeOptions has the connection keep to another's limits.
func (c *Conn) TakeOptions(former *Conn) { c.options = former.options }

// Limits returns those that the connection keeps to.
func (c *Conn) Limits() codec.Limits { return c.options.Limits }

// FindSignal returns the payload of the packet's first such signal. It changes nothing, and takes a packet
// of streams whose numbers it does not know.
func FindSignal(p Packet, wanted Signal) (payload []byte, found bool) {
	if p.Flags&flagAck != 0 {
		return nil, false // whoever acknowledges has been answered
	}
	frames := p.Body
	if p.Flags&flagWindow != 0 {
		frames = frames[min(2, len(frames)):]
	}
	for len(frames) > 0 && frames[0]&frameKindMask == kindSignal {
		var f frame
		var err error
		if frames, err = f.parse(frames, 1); err != nil {
			break
		}
		if Signal(f.body[0]) == wanted {
			return f.body[1:], true
		}
	}
	return nil, false
}
