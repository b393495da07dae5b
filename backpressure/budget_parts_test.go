package backpressure

import (
	"math"
	"testing"
	"time"
)

func wantAbout(t *testing.T, what string, got, want float64) {
	t.Helper()
	if math.Abs(got-want) > math.Abs(want)/1000 {
		t.Errorf("%s: %v, want %v", what, got, want)
	}
}

// budgetUnderQueue has a rate of 100,000, all of which is delivered, and a standing queue.
func budgetUnderQueue(queueing time.Duration) *Budget {
	b := &Budget{ceiling: math.MaxInt32, deliveredRate: 100_000}
	b.setRate(100_000)
	sample := toMicros(queueing)
	b.queue.samples = [queueSamples]micros{sample, sample, sample}
	return b
}

func TestBaseRoundTripIsTheLowestOfLate(t *testing.T) {
	const ms = time.Millisecond
	var base baseRoundTrip
	if got := base.get(); got != 100*ms {
		t.Errorf("without a sample: %v", got)
	}
	base.add(0, 30*ms)
	for now := time.Second; now <= 30*time.Second; now += time.Second {
		base.add(now, 50*ms)
		want := 30 * ms
		if now >= 22*time.Second {
			want = 50 * ms
		}
		if got := base.get(); got != want {
			t.Fatalf("after %v: %v, want %v", now, got, want)
		}
	}
}

func TestPlateauIsALevelRoundTrip(t *testing.T) {
	const ms = time.Millisecond
	p := plateau{rtt: 160 * ms}
	p.follow(100*ms, 185*ms, 2*ms)
	if p.outlastsCuts(470*ms, 160*ms) || !p.outlastsCuts(471*ms, 160*ms) {
		t.Errorf("%+v should outlast the cuts after 470 ms", p)
	}
	p.follow(200*ms, 134*ms, 2*ms)
	if p.since != 200*ms {
		t.Errorf("%+v goes on, though the round trip has fallen by 26 ms", p)
	}
}

func TestQueueStandsOnlyAfterThreeSeparateSamples(t *testing.T) {
	const ms = time.Millisecond
	var q standingQueue
	for _, at := range []time.Duration{10 * ms, 11 * ms, 12 * ms, 14 * ms, 15 * ms} {
		q.add(at, 80*ms, false)
		if got := q.delay(); got != 0 {
			t.Fatalf("a queue of %v stands at %v", got, at)
		}
	}
	q.add(20*ms, 90*ms, false)
	if got := q.delay(); got != 80*ms {
		t.Errorf("the queue is %v, want the least of three samples", got)
	}
}

func TestJitterIsTheZigzagOfTheDelay(t *testing.T) {
	const ms = time.Millisecond
	for _, c := range []struct {
		name    string
		delays  []time.Duration
		cutting bool
		want    time.Duration
	}{
		{"a climb", []time.Duration{10 * ms, 30 * ms, 60 * ms}, false, 0},
		{"a zigzag", []time.Duration{32 * ms, 16 * ms}, false, ms},
		{"a stall", []time.Duration{time.Second, 0}, false, 2500 * time.Microsecond},
		{"a zigzag during cuts", []time.Duration{32 * ms, 16 * ms}, true, 0},
	} {
		var q standingQueue
		for i, delay := range c.delays {
			q.add(time.Duration(i+1)*time.Second, delay, c.cutting)
		}
		if got := q.jitter(); got != c.want {
			t.Errorf("%s gives a jitter of %v, want %v", c.name, got, c.want)
		}
	}
}

func TestBurstIsExcusedItsOwnDelay(t *testing.T) {
	wantAbout(t, "a small burst", burstsOwnDelay(5000, 100_000).Seconds(), 0.05)
	wantAbout(t, "a large burst", burstsOwnDelay(50_000, 100_000).Seconds(), 0.12)
}

func TestBurstsShowCapacityUnlessThePathMoves(t *testing.T) {
	const ms = time.Millisecond
	var g capacityGauge
	g.measure(40*ms, 40*ms, 200)
	wantAbout(t, "10,000 bytes more in 9 ms more", g.measure(49*ms, 40*ms, 10_200), 1e6)
	g.measure(30*ms, 30*ms, 200)
	for range 3 {
		wantAbout(t, "on a path that has become shorter", g.measure(39*ms, 30*ms, 10_200), 0)
		g.endRound()
	}
	wantAbout(t, "three rounds later", g.measure(39*ms, 30*ms, 10_200), 1e6)
}

func TestRatesAreAveragedOverRounds(t *testing.T) {
	var b Budget
	b.Reset(0, 1<<20)
	b.Sent(6000, 2000, false, false)
	b.Settled(5000, false)
	b.Sample(49*time.Millisecond, time.Millisecond, 0)
	wantAbout(t, "delivered within the round", b.deliveredRate, 0)
	b.Sample(50*time.Millisecond, time.Millisecond, 0)
	wantAbout(t, "delivered", b.deliveredRate, 100_000/2)
	wantAbout(t, "fresh", float64(b.freshRate), 80_000/4)
}

// settleSample settles 48 packets, with the lost ones spread evenly.
func settleSample(b *Budget, lost int) {
	for i := range 48 {
		b.Settled(0, i*lost%48 < lost)
	}
}

func TestBudgetHeedsOnlyHeavyLoss(t *testing.T) {
	for lost, want := range map[int]string{14: "grows", 15: "stays", 20: "stays", 21: "falls"} {
		b := budgetUnderQueue(0)
		b.deliveredRate = 75_000
		b.round.limited = true
		settleSample(b, lost)
		b.considerGrowth(time.Second)
		got := "stays"
		if b.Rate() > 100_000 {
			got = "grows"
		} else if b.Rate() < 100_000 {
			got = "falls"
		}
		if got != want {
			t.Errorf("with %d of 48 packets lost the rate %s, want that it %s", lost, got, want)
		}
	}
}

func TestHeavyLossCutsTowardsWhatArrives(t *testing.T) {
	for delivered, want := range map[float64]float64{90_000: 100_000, 60_000: 75_000, 10_000: 50_000} {
		b := budgetUnderQueue(0)
		b.deliveredRate = delivered
		settleSample(b, 24)
		wantAbout(t, "the rate", b.bucket.rate, want)
	}
}

func TestStreakEndsHeavyLoss(t *testing.T) {
	var g lossGauge
	for range lossSample {
		g.add(true)
	}
	for arrived := 1; arrived <= 8; arrived++ {
		g.add(false)
		if g.stopsGrowth() != (arrived < 8) {
			t.Errorf("after %d packets in a row the loss is %v", arrived, g.share())
		}
	}
}

func TestBulkYieldsToAShorterQueueThanFreshData(t *testing.T) {
	const ms = time.Millisecond
	for _, c := range []struct {
		bulk           bool
		jitter, target time.Duration
	}{{true, 0, 8 * ms}, {false, 0, 50 * ms}, {true, 2 * ms, 18 * ms}, {false, 2 * ms, 60 * ms}} {
		for _, queueing := range []time.Duration{c.target, c.target + ms} {
			b := budgetUnderQueue(queueing)
			b.base.add(0, 20*ms)
			b.queue.jitterNanos = int32(c.jitter)
			b.round.bulk = c.bulk
			b.Sample(0, 20*ms+queueing, 0)
			if cut := b.Rate() < 100_000; cut != (queueing > c.target) {
				t.Errorf("%+v: a queue of %v leaves a rate of %d", c, queueing, b.Rate())
			}
		}
	}
}

func TestCutDrainsTheQueue(t *testing.T) {
	for millis, want := range map[int]float64{10: 90_000, 100: 75_000, 1000: 50_000} {
		b := budgetUnderQueue(time.Duration(millis) * time.Millisecond)
		b.cutForQueue()
		wantAbout(t, "the rate", b.bucket.rate, want)
	}
}

func TestGrowthIsCautiousUnlessBurstsShowCapacity(t *testing.T) {
	for _, c := range []struct {
		name   string
		change func(*Budget)
		want   float64
	}{
		{"the first clean round", func(*Budget) {}, 104_500},
		{"many clean rounds", func(b *Budget) { b.cleanRounds = 40 }, 124_000},
		{"some jitter", func(b *Budget) { b.queue.jitterNanos = int32(time.Millisecond) }, 114_500},
		{"much jitter", func(b *Budget) { b.queue.jitterNanos = int32(30 * time.Millisecond) }, 154_500},
		{"spare capacity", func(b *Budget) { b.round.capacity = 200_000 }, 180_000},
		{"vast capacity", func(b *Budget) { b.round.capacity = 1e9 }, 200_000},
		{"little to send", func(b *Budget) { b.round.sent = 39_000 }, 100_000},
		{"a queue that forms", func(b *Budget) { b.queue = budgetUnderQueue(26 * time.Millisecond).queue }, 100_000},
	} {
		b := budgetUnderQueue(0)
		b.round.sent = 41_000
		c.change(b)
		b.considerGrowth(time.Second)
		wantAbout(t, c.name, b.bucket.rate, c.want)
	}
}
