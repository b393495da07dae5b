package backpressure

import (
	"math"
	"time"
)

// Rates are in bytes a second. Here and in the other budget files, each group of numbers names the test that holds it.

// Held by TestBudgetStartsWithOneBurst and TestBudgetCrawlsButNeverStops.
const (
	// initialRate lets a room of 128 at 60 Hz nearly fit at once. More would flood a slow link for longer.
	initialRate = 256 << 10
	// minimumRate keeps enough packets flowing to learn that a path has recovered.
	minimumRate = 4 << 10
	// packetSize is the largest datagram.
	packetSize = 1200
	// burstTime is how long an unused rate is saved up: just over the longest pause between two flushes.
	burstTime = 36 * time.Millisecond
	// leastBurst lets whole packets out at any rate.
	leastBurst = 2 * packetSize
)

// What may be unacknowledged, as a time at the current rate. More rides out late acknowledgements;
// less wastes less on a path that has died. Held by TestBudgetStopsWhenNothingIsAcknowledged.
const (
	flightHalfTrips = 3 // halves of the base round trip
	flightJitters   = 4
	flightSlack     = 130 * time.Millisecond // for a peer that acknowledges only at its next tick
)

// Budget infers how fast a path takes data. Its signal is queueing delay, not loss: a slow link gets
// less before its buffers fill, and a lossy one is not throttled. The zero value is not usable; call Reset.
type Budget struct {
	// Each session has a Budget, so the fields are narrow, and in an order that leaves few gaps.
	bucket  sendBucket
	base    baseRoundTrip
	queue   standingQueue
	plateau plateau
	round   round

	deliveredRate  float64 // at which the peer acknowledges, over the last few rounds
	freshRate      float32 // at which data that cannot wait is sent, likewise
	rateBeforeCuts float32 // 0 unless a queue stands
	ceiling        int32

	capacity    capacityGauge
	loss        lossGauge
	cleanRounds uint8 // in a row, that used the budget and met no queue
}

// Reset forgets the path, and sets a rate that is never exceeded.
func (b *Budget) Reset(now time.Duration, ceiling int) {
	*b = Budget{
		bucket:  fullSendBucket(now, min(initialRate, float64(ceiling))),
		round:   round{start: now},
		ceiling: int32(min(ceiling, math.MaxInt32)),
	}
}

// Rate returns the bytes a second that the path is believed to take.
func (b *Budget) Rate() int { return int(b.bucket.rate) }

// Available returns the bytes that may be sent now, with inFlight bytes unacknowledged.
func (b *Budget) Available(now time.Duration, inFlight int) int {
	b.bucket.refill(now)
	return min(int(b.bucket.tokens), b.flightLimit()-inFlight)
}

func (b *Budget) flightLimit() int {
	flightTime := b.base.get()*flightHalfTrips/2 + flightJitters*b.queue.jitter() + flightSlack
	return int(amountIn(flightTime, b.bucket.rate)) + leastBurst
}

// Sent records a flush of so many bytes, of which some were reliable data. limited says that data was
// left waiting, and bulk that it was reliable data.
func (b *Budget) Sent(bytes, reliable int, limited, bulk bool) {
	b.bucket.tokens -= float64(bytes)
	b.round.sent += int32(bytes)
	b.round.fresh += int32(bytes - reliable)
	b.round.limited = b.round.limited || limited
	b.round.bulk = b.round.bulk || bulk
}

// Settled records that a packet was acknowledged or lost.
func (b *Budget) Settled(bytes int, lost bool) {
	if !lost {
		b.round.acked += int32(bytes)
	}
	sampleIsFull := b.loss.add(lost)
	if sampleIsFull && b.loss.share() > lossCutsRate {
		b.cutForLoss()
	}
}

// Sample records the round trip of a packet that ended a burst of this many bytes.
func (b *Budget) Sample(now, rtt time.Duration, burst int) {
	rtt = max(rtt, time.Microsecond)
	b.measure(now, rtt, burst)

	elapsed := now - b.round.start
	roundIsOver := elapsed >= max(shortestRound, b.base.get())
	if roundIsOver {
		b.averageRates(elapsed)
	}
	if b.queue.delay() > b.queueTarget() {
		b.yieldToQueue(now, rtt)
	} else if roundIsOver {
		b.considerGrowth(elapsed)
	}
	if roundIsOver {
		b.startRound(now)
	}
}

// measure gives a round trip to each part that learns from it.
func (b *Budget) measure(now, rtt time.Duration, burst int) {
	b.base.add(now, rtt)
	base := b.base.get()
	b.round.capacity = max(b.round.capacity, b.capacity.measure(rtt, base, burst))
	queueing := max(0, rtt-base-burstsOwnDelay(burst, b.deliveredRate))
	b.queue.add(now, queueing, b.isCutting())
}

// sendBucket is a token bucket of bytes, which a flush may overdraw.
type sendBucket struct {
	rate, tokens float64
	refilled     time.Duration
}

func fullSendBucket(now time.Duration, rate float64) sendBucket {
	bucket := sendBucket{rate: rate, refilled: now}
	bucket.tokens = bucket.depth()
	return bucket
}

func (s *sendBucket) depth() float64 { return max(s.rate*burstTime.Seconds(), leastBurst) }

func (s *sendBucket) refill(now time.Duration) {
	if now > s.refilled {
		s.tokens = min(s.depth(), s.tokens+amountIn(now-s.refilled, s.rate))
		s.refilled = now
	}
}
