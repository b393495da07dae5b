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
		for _, grid := range Phases(rate, worker, workers, false) {
			ticks = append(ticks, grid.TickZero(time.Second+39*time.Millisecond)-time.Second)
		}
	}
	slices.Sort(ticks)
	for i := range workers * maxPhases {
		if want := time.Duration(i) * 5 * time.Millisecond; ticks[i] != want {
			t.Errorf("phase %d is at %v, want %v", i, ticks[i], want)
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
	slow, fast := Phases(10, 0, 1, false)[0], Phases(50, 0, 1, false)[1]
	want(now, Never)
	grids.Add([]Grid{slow})
	want(now, now+99*ms)
	grids.Add([]Grid{fast})
	grids.Add([]Grid{fast})
	want(now, now+4*ms)
	grids.Remove(fast)
	want(now+4*ms, now+24*ms)
	grids.Remove(fast)
	want(now+24*ms, now+99*ms)
}

func TestPhasesThatALightLoadLeftOutAreFilledFirst(t *testing.T) {
	var grids Grids
	all := Phases(30, 0, 1, false)
	var chosen []int
	for _, lightlyLoaded := range []bool{true, true, true, true, false, false, false, false, false} {
		chosen = append(chosen, slices.Index(all, grids.Add(Phases(30, 0, 1, lightlyLoaded))))
	}
	if want := []int{0, 2, 0, 2, 1, 3, 1, 3, 0}; !slices.Equal(chosen, want) {
		t.Errorf("phases %v, want %v", chosen, want)
	}
}
