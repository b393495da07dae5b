package sched

import "time"

const (
	// phaseSpacing sets apart the ticks of one worker's tasks. Those with the same phase share a wake-up, and
	// their datagrams a system call.
	phaseSpacing = 4 * time.Millisecond
	maxPhases    = 4
)

// GridOf returns the grid for the task that has that turn on a worker. Consecutive turns get consecutive
// phases. The workers' phases lie between each other's, so that one thread serves all while they have little to do.
func GridOf(ticksPerSecond, turn, worker, workers int) Grid {
	rate := int64(ticksPerSecond)
	phases := min(max(second/rate/int64(phaseSpacing), 1), maxPhases)
	place := int64(turn)%phases*int64(workers) + int64(worker)
	return Grid{rate: rate, offset: second * place / (phases * int64(workers)) / rate}
}
