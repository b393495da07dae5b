package backpressure

import "time"

// The queue that is tolerated. A longer one delays everything on the link; a shorter one is reached by
// chance, and leaves the link idle. Held by TestBulkYieldsToAShorterQueueThanFreshData.
const (
	bulkQueueTarget  = 8 * time.Millisecond  // reliable data can wait, so it yields to the first sign of a queue
	freshQueueTarget = 50 * time.Millisecond // other data is lost by waiting
	targetJitters    = 5                     // added to either
)

// How the rate grows. Faster growth finds a link's capacity sooner, and overshoots it by more.
// Held by TestGrowthIsCautiousUnlessBurstsShowCapacity.
const (
	// A round that sends less than busyShare of the rate says nothing about a higher one.
	busyShare = 0.4
	// leapShare is how much of a capacity that bursts have shown is taken at once.
	leapShare = 0.9
	// maxGrowth bounds the damage of one false measurement.
	maxGrowth = 2

	// Without such a capacity, the rate is the delivered one times the sum of three terms.
	baseGrowth          = 1.04
	growthPerCleanRound = 0.005
	maxCleanRounds      = 40
	// Where jitter hides the spacing of bursts, only asking finds the capacity.
	jitterThatDoubles = 10 * time.Millisecond
	maxJitterGrowth   = 0.5
)

// How the rate is cut. Deeper cuts empty a queue sooner, and leave the link idle afterwards.
// Held by TestCutDrainsTheQueue.
const (
	// A cut aims to empty the queue in drainTime, and keeps between these shares of the delivered rate.
	drainTime   = 400 * time.Millisecond
	gentlestCut = 0.9
	deepestCut  = 0.5
)

// freshFloor times the rate of fresh data is kept under a queue that only bulk data yields to, since bulk
// data takes half of whatever is left. Held by TestFreshDataKeepsItsRateUnderAShortQueue.
const freshFloor = 2

// longerPathShare of the rate before the cuts returns when they prove needless. All of it might be too
// much for a new route. Held by TestLongerPathGetsItsRateBack.
const longerPathShare = 0.5

// Heavy loss cuts the rate to a little over what arrives, so that loss which is only random costs no
// throughput, but by no more than a share at once. Held by TestHeavyLossCutsTowardsWhatArrives.
const (
	lossHeadroom   = 1.25
	deepestLossCut = 0.5
)

func (b *Budget) setRate(rate float64) {
	b.bucket.rate = min(max(rate, minimumRate), float64(b.ceiling))
}

func (b *Budget) lowerRateTo(rate float64) { b.setRate(min(b.bucket.rate, rate)) }

func (b *Budget) raiseRateTo(rate float64) { b.setRate(max(b.bucket.rate, rate)) }

func (b *Budget) isCutting() bool { return b.rateBeforeCuts != 0 }

func (b *Budget) queueTarget() time.Duration {
	if b.round.bulk {
		return b.withJitter(bulkQueueTarget)
	}
	return b.withJitter(freshQueueTarget)
}

func (b *Budget) withJitter(target time.Duration) time.Duration {
	return target + targetJitters*b.queue.jitter()
}

// considerGrowth ends a round whose queue is within the target.
func (b *Budget) considerGrowth(elapsed time.Duration) {
	b.rateBeforeCuts = 0
	queueIsForming := b.queue.delay() > b.queueTarget()/2
	busy := b.round.limited || float64(b.round.sent) > b.bucket.rate*elapsed.Seconds()*busyShare
	if queueIsForming || !busy || b.loss.stopsGrowth() {
		b.cleanRounds = 0
		return
	}
	b.cleanRounds = min(b.cleanRounds+1, maxCleanRounds)
	wanted := max(leapShare*b.round.capacity, b.probingRate())
	b.raiseRateTo(min(wanted, maxGrowth*b.bucket.rate))
}

// probingRate is a little more than is being delivered, so that the budget cannot run far ahead of a
// full link before the queue shows.
func (b *Budget) probingRate() float64 {
	forCleanRounds := growthPerCleanRound * float64(b.cleanRounds)
	forJitter := min(maxJitterGrowth, b.queue.jitter().Seconds()/jitterThatDoubles.Seconds())
	growth := baseGrowth + forCleanRounds + forJitter
	return growth * b.deliveredRate / (1 - b.loss.share())
}

// yieldToQueue answers a sample whose queue is beyond the target.
func (b *Budget) yieldToQueue(now, rtt time.Duration) {
	if b.isCutting() {
		b.plateau.follow(now, rtt, b.queue.jitter())
	} else {
		b.plateau = plateau{rtt: rtt, since: now}
	}
	b.cleanRounds = 0
	b.rateBeforeCuts = max(b.rateBeforeCuts, float32(b.bucket.rate))
	if b.plateau.outlastsCuts(now, rtt) {
		b.acceptLongerPath(rtt)
	} else {
		b.cutForQueue()
	}
}

func (b *Budget) cutForQueue() {
	queueing := b.queue.delay()
	share := 1 - queueing.Seconds()/drainTime.Seconds()
	rate := b.deliveredRate * min(gentlestCut, max(deepestCut, share))
	onlyBulkYields := queueing <= b.withJitter(freshQueueTarget)
	if onlyBulkYields {
		rate = max(rate, freshFloor*float64(b.freshRate))
	}
	b.lowerRateTo(rate)
}

func (b *Budget) acceptLongerPath(rtt time.Duration) {
	b.raiseRateTo(longerPathShare * float64(b.rateBeforeCuts))
	b.rateBeforeCuts = 0
	b.base.replace(rtt)
	b.queue.forget()
}

func (b *Budget) cutForLoss() {
	b.lowerRateTo(max(deepestLossCut*b.bucket.rate, lossHeadroom*b.deliveredRate))
}
