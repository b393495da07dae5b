package player

import "time"

// sendMargin covers the timers at both ends.
const sendMargin = 1500 * time.Microsecond

type clockSample struct {
	origin time.Duration // the local time of the room's tick 0
	rtt    time.Duration
}

// clock estimates the room's time from the recent ping with the shortest round trip, which queues distorted least.
type clock struct {
	best    clockSample
	samples [8]clockSample
	count   int
	latest  time.Duration // returned so far
	rate    uint64
	// outdated says that the samples are of an earlier session, whose relay kept the time by another clock.
	outdated bool
}

func (c *clock) start(now, roomTime, rtt time.Duration, rate int) {
	*c = clock{best: clockSample{now - rtt/2 - roomTime, rtt}, rate: uint64(rate)}
}

func (c *clock) sample(now, roomTime, rtt time.Duration) {
	if c.outdated {
		c.count, c.outdated = 0, false
	}
	c.best = clockSample{now - rtt/2 - roomTime, rtt}
	c.samples[c.count%len(c.samples)] = c.best
	c.count++
	for _, s := range c.samples[:min(c.count, len(c.samples))] {
		if s.rtt < c.best.rtt {
			c.best = s
		}
	}
}

func (c *clock) tickAt(roomTime time.Duration) uint64 {
	t := uint64(max(0, roomTime))
	return t/1e9*c.rate + t%1e9*c.rate/1e9
}

// expand returns the tick that ends in these 16 bits. Reliable data can be old, so three quarters of the range lie in the past.
func (c *clock) expand(now time.Duration, low uint16) uint64 {
	newest := c.tickAt(now-c.best.origin) + 1<<14
	if back := uint64(uint16(newest) - low); back <= newest {
		return newest - back
	}
	return uint64(low)
}

// RoomTime returns the time since the room's tick 0, which never runs backwards, and the current tick.
// Both are 0 outside a room.
func (p *Player) RoomTime(now time.Duration) (time.Duration, uint64) {
	c := &p.mirror.clock
	if p.mirror.Self == 0 {
		return 0, 0
	}
	c.latest = max(c.latest, now-c.best.origin)
	return c.latest, c.tickAt(c.latest)
}

// NextSend returns the next moment at which a message would arrive just before a tick, and that tick.
func (p *Player) NextSend(now time.Duration) (at time.Duration, tick uint64) {
	c := &p.mirror.clock
	if p.mirror.Self == 0 {
		return now, 0
	}
	stats := p.conn.Stats()
	// Each estimate of the spread can be far too high for a while: one after a single slow ping, the other at the start.
	spread := time.Duration(0)
	for _, s := range c.samples[:min(c.count, len(c.samples))] {
		spread = max(spread, s.rtt-c.best.rtt)
	}
	lead := c.best.rtt/2 + min(spread, max(0, stats.RTT-c.best.rtt)/2+2*stats.Jitter) + sendMargin
	// A caller who has just sent at such a moment wants the next one, though the estimate may have moved since.
	period := time.Second / time.Duration(c.rate)
	tick = c.tickAt(now+lead+period/8-c.best.origin) + 1
	return c.best.origin + time.Duration(tick/c.rate*1e9+tick%c.rate*1e9/c.rate) - lead, tick
}
