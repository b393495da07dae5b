// Package interp turns the updates of a remote value, which come late, unevenly and with gaps, into smooth
// motion.
//
// Add each update under the room time of its tick, and draw a little in the past: two update intervals
// and half the round trip behind the room's clock let one update go missing unseen.
package interp

import (
	"cmp"
	"slices"
	"time"
)

const (
	// capacity is half a second of updates at the highest tick rate.
	capacity      = 128
	defaultMaxGap = 250 * time.Millisecond
)

type sample[T any] struct {
	at    time.Duration
	value T
}

// Buffer holds the 128 newest updates of one value. It is not safe for concurrent use.
type Buffer[T any] struct {
	// Blend returns the value at share t of the way from a to b. For dead reckoning t is above 1; return b
	// then if it says that the value has come to rest. Without it, each value holds until the next.
	Blend func(a, b T, t float64) T
	// MaxAhead bounds dead reckoning. Past the newest update the value keeps its speed for this long, and
	// then takes as long to return, so that it always ends on the last value sent. With 0 it stops at once.
	MaxAhead time.Duration
	// MaxGap is the longest that the way between two updates takes; 250 ms. State that does not change is
	// not sent, so after a longer silence the value is taken to have rested until then.
	MaxGap time.Duration

	samples []sample[T] // by time
}

// Add records the value as of a room time. Updates may come in any order; of two with one time, the later holds.
func (b *Buffer[T]) Add(at time.Duration, value T) {
	i, found := b.search(at)
	if found {
		b.samples[i].value = value
		return
	}
	if b.samples = slices.Insert(b.samples, i, sample[T]{at, value}); len(b.samples) > capacity {
		b.samples = slices.Delete(b.samples, 0, 1)
	}
}

// At returns the value at a room time, or false if there is no update. Before the oldest update, it returns that.
func (b *Buffer[T]) At(at time.Duration) (value T, ok bool) {
	if len(b.samples) == 0 {
		return value, false
	}
	i, found := b.search(at)
	if found || i == 0 || len(b.samples) == 1 {
		return b.samples[min(i, len(b.samples)-1)].value, true
	}
	if b.Blend == nil {
		return b.samples[i-1].value, true
	}
	i = min(i, len(b.samples)-1)
	from, to := b.samples[i-1], b.samples[i]
	span := min(to.at-from.at, cmp.Or(max(b.MaxGap, 0), defaultMaxGap))
	ahead := at - to.at
	if ahead > 0 {
		if ahead = min(ahead, 2*b.MaxAhead-ahead); ahead <= 0 {
			return to.value, true
		}
	}
	if ahead <= -span {
		return from.value, true
	}
	return b.Blend(from.value, to.value, 1+float64(ahead)/float64(span)), true
}

// Reset forgets every update. Call it before adding one that is a jump, such as a respawn.
func (b *Buffer[T]) Reset() { b.samples = slices.Delete(b.samples, 0, len(b.samples)) }

func (b *Buffer[T]) search(at time.Duration) (int, bool) {
	return slices.BinarySearchFunc(b.samples, at, func(s sample[T], at time.Duration) int { return cmp.Compare(s.at, at) })
}

// Lerp blends two numbers along a straight line.
func Lerp[F ~float32 | ~float64](a, b F, t float64) F { return a + (b-a)*F(t) }

// TickTime returns the room time at which a tick began. Outside a room the rate is 0, and so is the result.
func TickTime(tick uint64, tickRate int) time.Duration {
	if tickRate <= 0 {
		return 0
	}
	rate := uint64(tickRate)
	return time.Duration(tick/rate)*time.Second + time.Duration(tick%rate)*time.Second/time.Duration(rate)
}
