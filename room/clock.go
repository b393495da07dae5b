package room

import (
	"math"
	"time"
)

const never = time.Duration(math.MaxInt64)

// clock converts between times and ticks, exactly, and without overflow in a room of any age.
type clock struct {
	start time.Duration
	rate  uint64
}

const second = uint64(time.Second)

func (c clock) tickAt(now time.Duration) uint64 {
	elapsed := uint64(max(0, now-c.start))
	return elapsed/second*c.rate + elapsed%second*c.rate/second
}

// timeOf rounds up, so that the tick has begun by then.
func (c clock) timeOf(tick uint64) time.Duration {
	return c.start + time.Duration(tick/c.rate*second+(tick%c.rate*second+c.rate-1)/c.rate)
}

func (c clock) period() time.Duration { return time.Duration(second / c.rate) }

// NextTick returns the time of the first tick after now. It is safe for concurrent use.
func (r *Room) NextTick(now time.Duration) time.Duration {
	return r.clock.timeOf(r.clock.tickAt(now) + 1)
}
