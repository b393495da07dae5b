package backpressure

import (
	"testing"
	"time"
	"unsafe"
)

func TestBudgetStaysSmall(t *testing.T) {
	if size := unsafe.Sizeof(Budget{}); size > 160 {
		t.Errorf("a Budget has %d bytes, and each session has one", size)
	}
}

func TestBudgetStartsWithOneBurst(t *testing.T) {
	for ceiling, want := range map[int]int{1 << 30: 9437, 100_000: 3600, 5000: 2400} {
		var b Budget
		b.Reset(time.Second, ceiling)
		if got := b.Available(time.Minute, 0); got < want-1 || got > want {
			t.Errorf("under a ceiling of %d, %d bytes are saved up, want %d", ceiling, got, want)
		}
		b.Sent(want+500, 0, false, false)
		if got := b.Available(time.Minute, 0); got >= 0 {
			t.Errorf("%d bytes are available after an overdraft", got)
		}
	}
}

func TestBudgetStopsWhenNothingIsAcknowledged(t *testing.T) {
	var b Budget
	b.Reset(0, 100_000)
	b.Sample(0, 40*time.Millisecond, packetSize)
	b.queue.jitterNanos = int32(10 * time.Millisecond)
	inFlight := 0
	for now := time.Duration(0); now < 5*time.Second; now += budgetFlushInterval {
		bytes := b.Available(now, inFlight)
		b.Sent(bytes, 0, true, false)
		inFlight += bytes
	}
	if want := 23_000 + 2400; inFlight < want-1 || inFlight > want {
		t.Errorf("%d bytes went into a dead path, want %d: 230 ms and two packets", inFlight, want)
	}
}

func TestBudgetFillsALinkAndKeepsItsQueueShort(t *testing.T) {
	for _, bandwidth := range []int{32_000, 125_000, 1_250_000, 12_500_000} {
		for _, roundTrip := range []time.Duration{10 * time.Millisecond, 120 * time.Millisecond} {
			link := budgetLink{bandwidth: bandwidth, roundTrip: roundTrip, bulk: true}.start(1)
			link.run(10 * time.Second)
			got := link.run(20 * time.Second)
			onePacket := packetSize * time.Second / time.Duration(bandwidth)
			if got.delivered < bandwidth*7/10 || got.queue > 40*time.Millisecond+onePacket {
				t.Errorf("%d bytes a second with a round trip of %v: %+v", bandwidth, roundTrip, got)
			}
		}
	}
}

func TestBudgetKeepsItsCeiling(t *testing.T) {
	link := budgetLink{bandwidth: 10_000_000, roundTrip: 20 * time.Millisecond, bulk: true}.start(1)
	link.budget.Reset(0, 500_000)
	link.run(5 * time.Second)
	if got := link.budget.Rate(); got != 500_000 {
		t.Errorf("the rate is %d, want the ceiling", got)
	}
}

func TestBudgetFollowsALinkDownAndUp(t *testing.T) {
	link := budgetLink{bandwidth: 1_000_000, roundTrip: 40 * time.Millisecond, freshRate: 400_000}.start(1)
	link.run(3 * time.Second)
	link.bandwidth = 32_000
	link.run(8 * time.Second)
	if got := link.run(5 * time.Second); got.queue > 150*time.Millisecond || got.delivered < 24_000 {
		t.Errorf("on the slow link: %+v", got)
	}
	link.bandwidth = 1_000_000
	link.run(4 * time.Second)
	if got := link.run(time.Second); got.freshShare < 0.99 {
		t.Errorf("after it has recovered: %+v", got)
	}
}

func TestRandomLossAndJitterDoNotThrottleTheBudget(t *testing.T) {
	for seed := range uint64(10) {
		link := budgetLink{
			bandwidth: 2_000_000, roundTrip: 60 * time.Millisecond, jitter: 20 * time.Millisecond, loss: 0.1, freshRate: 500_000,
		}.start(seed)
		link.run(3 * time.Second)
		if got := link.run(10 * time.Second); got.freshShare < 0.99 {
			t.Errorf("seed %d: %+v", seed, got)
		}
	}
}

func TestBudgetCrawlsButNeverStops(t *testing.T) {
	link := budgetLink{bandwidth: 1_000_000, roundTrip: 40 * time.Millisecond, loss: 0.9, bulk: true}.start(1)
	link.run(20 * time.Second)
	if got := link.budget.Rate(); got != 4096 {
		t.Errorf("at 90%% loss the rate is %d, want 4,096", got)
	}
	link.loss = 0
	link.run(10 * time.Second)
	if got := link.run(time.Second); got.delivered < 700_000 {
		t.Errorf("after the loss has ended: %+v", got)
	}
}

// Others' traffic makes a queue that comes and goes, and that no cut of ours can shorten.
func TestFreshDataKeepsItsRateUnderAShortQueue(t *testing.T) {
	link := budgetLink{bandwidth: 500_000, roundTrip: 40 * time.Millisecond, freshRate: 100_000, bulk: true}.start(1)
	link.run(2 * time.Second)
	for range 10 {
		for _, othersMillis := range []int{25, 35, 45, 55, 45, 35} {
			link.roundTrip = time.Duration(40+othersMillis) * time.Millisecond
			if got := link.run(100 * time.Millisecond); got.freshShare < 0.9 {
				t.Fatalf("at %v: %+v", link.now, got)
			}
		}
	}
	if got := link.budget.Rate(); got > 250_000 {
		t.Errorf("the rate is %d: bulk data has not yielded", got)
	}
}

func TestLongerPathGetsItsRateBack(t *testing.T) {
	link := budgetLink{bandwidth: 1_000_000, roundTrip: 20 * time.Millisecond, freshRate: 200_000}.start(1)
	link.run(2 * time.Second)
	before := link.budget.Rate()
	link.roundTrip = 220 * time.Millisecond
	for link.budget.base.get() < link.roundTrip {
		link.run(budgetFlushInterval)
		if link.now > 4*time.Second {
			t.Fatal("the longer path is still taken for a queue")
		}
	}
	if got := link.budget.Rate(); got < before/2-1 || got > before/2+1 {
		t.Errorf("the rate is %d, want half of %d", got, before)
	}
	link.run(4 * time.Second)
	if got := link.run(time.Second); got.freshShare < 0.99 {
		t.Errorf("on the longer path: %+v", got)
	}
}
