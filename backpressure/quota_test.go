package backpressure

import (
	"testing"
	"time"
)

func TestQuotaGivesItsBurstAndThenItsRate(t *testing.T) {
	rate := Rate{PerSecond: 100, Burst: 20}
	var q Quota
	takeAll := func(now time.Duration) (taken int) {
		for q.Take(now, rate, 1) {
			taken++
		}
		return taken
	}
	if got := takeAll(0); got != 20 {
		t.Errorf("a new quota gives %d, want its burst", got)
	}
	taken := 0
	for now := time.Duration(0); now <= 10*time.Second; now += 7 * time.Millisecond {
		taken += takeAll(now)
	}
	if taken < 999 || taken > 1001 {
		t.Errorf("ten seconds give %d, want 1,000", taken)
	}
	if got := takeAll(time.Hour); got != 20 {
		t.Errorf("a long pause saves up %d, want the burst", got)
	}
}

func TestQuotaPassesALargeThingAndIsPaidAfterwards(t *testing.T) {
	rate := Rate{PerSecond: 100, Burst: 20}
	var q Quota
	if !q.Take(0, rate, 520) {
		t.Fatal("a thing larger than the burst never passes")
	}
	if q.Take(4900*time.Millisecond, rate, 1000) {
		t.Error("the quota is open before its debt is paid")
	}
	if !q.Open(5100*time.Millisecond, rate) {
		t.Error("the quota stays shut, or charged what it refused")
	}
}

func TestQuotaTakesBackNoMoreThanWasCharged(t *testing.T) {
	rate := Rate{PerSecond: 1, Burst: 10}
	var q Quota
	q.Charge(10)
	q.Charge(-1000)
	if !q.Take(0, rate, 10) || q.Open(0, rate) {
		t.Error("after a refund the quota should hold exactly its burst")
	}
}

func TestQuotaIgnoresAnEarlierTime(t *testing.T) {
	rate := Rate{PerSecond: 100, Burst: 20}
	var q Quota
	q.Take(time.Minute, rate, 21)
	if q.Open(0, rate) || q.Open(time.Minute, rate) {
		t.Error("a step back in time refilled the quota")
	}
}
