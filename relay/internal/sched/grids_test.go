package sched

import (
	"slices"
	"testing"
	"time"
)

func TestWorkersTickBetweenEachOther(t *testing.T) {
	const rate, workers = 25, 2
	var ticks []time.Duration
	for worker := range workers {
		for turn := range 2 * maxPhases {
			ticks = append(ticks, GridOf(rate, turn, worker, workers).TickZero(time.Second+39*time.Millisecond)-time.Second)
		}
	}
	slices.Sort(ticks)
	for i, tick := range slices.Compact(ticks) {
		if want := time.Duration(i) * 5 * time.Millisecond; tick != want {
			t.Errorf("phase %d is at %v, want %v", i, tick, want)
		}
	}
}

func TestNextTickIsTheFirstOfAnyGrid(t *testing.T) {
	const ms, now = time.Millisecond, 7*time.Second + time.Millisecond
	var grids Grids
	want := func(at, next time.Duration) {
		t.Helper()
		if got := grids.NextTick(at); got != next {
			t.Errorf("after %v comes %v, want %v", at, got, next)
		}
	}
	slow, fast := GridOf(10, 0, 0, 1), GridOf(50, 1, 0, 1)
	want(now, Never)
	grids.Add(slow)
	want(now, now+99*ms)
	grids.Add(fast)
	grids.Add(fast)
	want(now, now+4*ms)
	grids.Remove(fast)
	want(now+4*ms, now+24*ms)
	grids.Remove(fast)
	want(now+24*ms, now+99*ms)
}
