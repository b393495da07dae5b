package backpressure

import "time"

// Held by TestQueueStandsOnlyAfterThreeSeparateSamples.
const (
	// queueSamples in a row must show a queue. Fewer react sooner, and also to a single late packet.
	queueSamples = 3
	// After a hiccup at either end, acknowledgements come in a rush. Those within rushTime are one
	// sample, not a trend.
	rushTime = 5 * time.Millisecond
)

// Held by TestJitterIsTheZigzagOfTheDelay.
const (
	// maxZigzag keeps one stall from raising the jitter, and with it the queue that is tolerated.
	maxZigzag = 40 * time.Millisecond
	// jitterMemory is the samples that the jitter is averaged over. More are steadier, and learn a path later.
	jitterMemory = 16
)

// maxOwnDelay bounds the excuse of a large burst, so that a very slow link still shows its queue.
// Held by TestBurstIsExcusedItsOwnDelay.
const maxOwnDelay = 120 * time.Millisecond

// burstsOwnDelay is how long a burst queues behind itself, even on an idle link. Only delay beyond that
// is a standing queue.
func burstsOwnDelay(burst int, deliveredRate float64) time.Duration {
	seconds := float64(burst) / max(deliveredRate, minimumRate)
	return min(time.Duration(seconds*float64(time.Second)), maxOwnDelay)
}

// standingQueue splits the delay beyond the base round trip into a queue that stays, and jitter.
type standingQueue struct {
	sampledAt   time.Duration
	samples     [queueSamples]micros // the newest first
	jitterNanos int32                // at most maxZigzag
}

// delay returns the least of the latest samples.
func (q *standingQueue) delay() time.Duration {
	return min(q.samples[0], q.samples[1], q.samples[2]).duration()
}

func (q *standingQueue) jitter() time.Duration { return time.Duration(q.jitterNanos) }

// add takes a sample. Cuts make the delay zigzag too, so while they go on the jitter may only fall.
func (q *standingQueue) add(now, queueing time.Duration, cutting bool) {
	sample := toMicros(queueing)
	if now-q.sampledAt < rushTime {
		q.samples[0] = min(q.samples[0], sample)
		return
	}
	zigzag := q.zigzag(sample)
	if !cutting || zigzag < q.jitter() {
		q.jitterNanos += int32((zigzag - q.jitter()) / jitterMemory)
	}
	q.samples = [queueSamples]micros{sample, q.samples[0], q.samples[1]}
	q.sampledAt = now
}

// zigzag returns by how much the delay has turned round. A queue makes it climb or fall; only jitter
// makes it do both.
func (q *standingQueue) zigzag(sample micros) time.Duration {
	step := (sample - q.samples[0]).duration()
	stepBefore := (q.samples[0] - q.samples[1]).duration()
	if (step < 0) == (stepBefore < 0) {
		return 0
	}
	return min(step.Abs(), stepBefore.Abs(), maxZigzag)
}

// forget drops the samples, which were measured against another base round trip.
func (q *standingQueue) forget() { q.samples = [queueSamples]micros{} }

// micros is a duration in half the bytes.
type micros int32

func toMicros(d time.Duration) micros {
	const longest = time.Minute // far from overflow, and beyond any timeout
	return micros(min(d, longest).Microseconds())
}

func (m micros) duration() time.Duration { return time.Duration(m) * time.Microsecond }
