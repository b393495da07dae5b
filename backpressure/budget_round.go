package backpressure

import "time"

// Held by TestRatesAreAveragedOverRounds.
const (
	// shortestRound spans a few ticks, so that a round on a short path holds more than one burst.
	shortestRound = 50 * time.Millisecond
	// freshMemory is the rounds that the rate of fresh data is averaged over. It is slower than that of
	// the delivered rate, so that one cut does not lower the floor for the next.
	freshMemory = 4
)

// round is what happened in about one round trip, which is how long a change of rate takes to show.
type round struct {
	start       time.Duration
	capacity    float64 // the best that the capacityGauge has shown
	sent, acked int32
	fresh       int32 // the part of sent that cannot wait: all but reliable data
	limited     bool  // data was left waiting
	bulk        bool  // reliable data was
}

// averageRates folds a round that is over into the delivered and the fresh rate.
func (b *Budget) averageRates(elapsed time.Duration) {
	delivered := float64(b.round.acked) / elapsed.Seconds()
	b.deliveredRate = (b.deliveredRate + delivered) / 2

	fresh := float32(float64(b.round.fresh) / elapsed.Seconds())
	b.freshRate += (fresh - b.freshRate) / freshMemory
}

func (b *Budget) startRound(now time.Duration) {
	b.capacity.endRound()
	// A sample may come before the round's first flush, and must not end the cuts for want of one.
	bulkStillWaits := b.round.limited && b.round.bulk && b.isCutting()
	b.round = round{start: now, bulk: bulkStillWaits}
}
