package ws

import (
	"slices"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/session"
	"github.com/tickrelay/tickrelay/relay/internal/meter"
)

const (
	// reassemblyGrowth is the factor by which the player enlarges the buffer of an unfinished message.
	reassemblyGrowth = 4
	// smallReassembly is a message that has hardly begun: its next buffer still fits the allowance.
	smallReassembly = (allowance - session.MaxDatagram) / reassemblyGrowth
	// smallDatagram passes even when there is no memory, since it may be an acknowledgement or a close.
	smallDatagram = 128
	// The mirrors of all gateways may take this part of the meter.
	mirrorsPart = 4
	// mirrorStep is the unit in which a mirror is charged. Most rooms need less than one.
	mirrorStep = 64 << 10
	// memoryRetry is how often a refused session asks again. The meter tells nobody when it has room.
	memoryRetry = 50 * time.Millisecond
)

var (
	errStalled      = codec.OutOfMemory.With("the relay is out of buffer memory, and this session kept others waiting for it")
	errRoomTooLarge = codec.OutOfMemory.With("the relay has no memory left to follow so large a room for another WebSocket client")
)

// memory divides the handler's part of the meter, so that what fills one part cannot stop the others.
type memory struct {
	commands pool // from the first byte of a message until the room has it
	events   pool // from the relay's datagram until the client's acknowledgement
	queues   queueAccount
	mirrors  *meter.Meter // what the gateways know of their rooms, which never drains
}

func newMemory(account *meter.Meter, limit int) *memory {
	const parts = 3
	part := min(limit, account.Limit()/2) / parts // the rooms keep half at least
	return &memory{
		commands: pool{meter: account, limit: part},
		events:   pool{meter: account, limit: part},
		queues:   queueAccount{meter: account, part: meter.New(part)},
		mirrors:  meter.New(account.Limit() / mirrorsPart),
	}
}

// reserve leaves the top of the meter to charges that cannot be refused. Were it filled to the brim, the
// next of those would take the relay over its limit, and have a session closed.
func reserve(account *meter.Meter, bytes int) bool {
	const topPart = 8
	belowTop := account.Limit() - account.Limit()/topPart
	return account.Used()+bytes <= belowTop && account.Reserve(bytes)
}

// queueAccount charges the queues of datagrams. Workers call it, so it has no lock.
type queueAccount struct{ meter, part *meter.Meter }

// Reserve implements datagram.Account.
func (a queueAccount) Reserve(bytes int) bool {
	if !a.part.Reserve(bytes) {
		return false
	}
	// Sending is what empties a full meter, so a little is charged whatever that says.
	const drainingPart = 16
	if a.part.Used() <= a.meter.Limit()/drainingPart {
		a.meter.Charge(bytes)
		return true
	}
	if !reserve(a.meter, bytes) {
		a.part.Release(bytes)
		return false
	}
	return true
}

// Release implements datagram.Account.
func (a queueAccount) Release(bytes int) {
	a.part.Release(bytes)
	a.meter.Release(bytes)
}

// mirrorCharge is for a gateway's record of its room's members and entries.
type mirrorCharge struct {
	meter, part *meter.Meter
	bytes       int
}

// set reports false if the mirror has grown, and all mirrors together have passed their part.
func (c *mirrorCharge) set(bytes int) bool {
	growth := bytes/mirrorStep*mirrorStep - c.bytes
	if growth == 0 {
		return true
	}
	c.bytes += growth
	c.meter.Charge(growth)
	c.part.Charge(growth)
	return growth < 0 || c.part.Used() <= c.part.Limit()
}

// charges is what a gateway has in the handler's pools. Its goroutine owns it.
type charges struct {
	commands *holding // which its socket's reader grows too
	events   *holding
	mirror   mirrorCharge

	commandBytes int // the gateway's own part of commands
	eventBytes   int
	refused      bool // events could not grow
}

func (c *charges) setCommands(now time.Time, bytes int) {
	c.commands.adjust(now, bytes-c.commandBytes)
	c.commandBytes = bytes
}

// setEvents charges what is held, and reports whether there is memory for what is wanted besides.
func (c *charges) setEvents(now time.Time, held, wanted int) (granted bool) {
	wasRefused := c.refused
	growth := held + wanted - c.eventBytes
	c.refused = false
	switch {
	case growth <= 0 || wanted == 0:
		c.events.adjust(now, growth)
		if wasRefused {
			c.events.finish()
		}
	case !c.events.grow(now, growth):
		c.refused = true
		growth = held - c.eventBytes
		c.events.adjust(now, growth)
	}
	c.eventBytes += growth
	return !c.refused
}

// noteReassembly makes a turn last for as long as a large message for the session is unfinished.
func (c *charges) noteReassembly(bytes int) {
	large := bytes > smallReassembly
	if large {
		c.events.resume()
	} else {
		c.events.finish()
	}
}

func (c *charges) release(now time.Time) {
	c.mirror.set(0)
	c.setCommands(now, 0)
	c.setEvents(now, 0, 0)
	c.events.finish()
}

// chargeEvents charges what the gateway holds for its client. If a datagram is at hand or a message is
// unfinished, it also asks for what the next datagram may allocate, and reports whether that is granted.
func (g *gateway) chargeEvents(now time.Duration, datagramAtHand bool) (granted bool) {
	stats := g.player.Stats(now)
	held := stats.Reassembly + stats.ReceiveBytes + g.replyBytes + g.window.bytes + g.unwritten()
	wanted := 0
	if datagramAtHand || stats.Reassembly > 0 {
		nextBuffer := min(reassemblyGrowth*stats.Reassembly, g.player.Limits().Reliable)
		wanted = session.MaxDatagram + max(0, nextBuffer-stats.Reassembly)
	}
	granted = g.charges.setEvents(g.began.Add(now), held, wanted)
	g.charges.noteReassembly(stats.Reassembly)
	return granted
}

// account brings the charges up to date, and closes the session if it keeps others waiting.
func (g *gateway) account(now time.Duration) {
	at := g.began.Add(now)
	stats := g.player.Stats(now)
	g.charges.setCommands(at, g.inboxCost+g.requestCost+stats.SendQueue)
	g.chargeEvents(now, false)
	switch {
	case !g.charges.mirror.set(stats.Mirror):
		g.expel(now, errRoomTooLarge)
	case g.charges.commands.stalls(at) || g.charges.events.stalls(at):
		g.expel(now, errStalled)
	}
}

// unwritten returns the bytes of the frames that wait in the session's sockets, past and present.
func (g *gateway) unwritten() (bytes int) {
	g.writers = slices.DeleteFunc(g.writers, (*socket).writerIsDone)
	for _, s := range g.writers {
		bytes += int(s.unwritten.Load())
	}
	return bytes
}
