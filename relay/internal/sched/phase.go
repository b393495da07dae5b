package sched

import "time"

const (
	// phaseSpacing sets apart the ticks of one worker's tasks. Those with the same phase share a wake-up, and
	// their datagrams a system call.
	phaseSpacing = 4 * time.Millisecond
	maxPhases    = 4
)

// Phases returns the grids of that rate on which a worker may tick. The workers' phases lie between each
// other's, so that one thread serves all while they have little to do.
//
// A worker that is lightly loaded gets every second of its phases, since each wake-up begins with cold caches.
func Phases(ticksPerSecond, worker, workers int, lightlyLoaded bool) []Grid {
	rate := int64(ticksPerSecond)
	phases := min(max(second/rate/int64(phaseSpacing), 1), maxPhases)
	step := int64(1)
	if lightlyLoaded && phases == maxPhases {
		step = 2
	}
	var grids []Grid
	for phase := int64(0); phase < phases; phase += step {
		place := phase*int64(workers) + int64(worker)
		grids = append(grids, Grid{rate: rate, offset: second * place / (phases * int64(workers)) / rate})
	}
	return grids
}
