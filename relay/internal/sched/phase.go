package sched

import "time"

const (
	// phaseSpacing sets apart the ticks of different tasks. Those with the same phase share a wake-up, and
	// their datagrams a system call.
	phaseSpacing = 4 * time.Millisecond
	maxPhases    = 4
)

// TickZero returns the last time before now on a grid that all tasks of this rate and phase share.
// Consecutive turns get consecutive phases.
func TickZero(now time.Duration, ticksPerSecond, turn int) time.Duration {
	const second = int64(time.Second)
	rate := int64(ticksPerSecond)
	phases := min(max(second/rate/int64(phaseSpacing), 1), maxPhases)
	offset := second * (int64(turn) % phases) / phases / rate
	// A period is no whole number of nanoseconds, so the grid starts afresh each second.
	gridStart := offset + (int64(now)-offset)/second*second
	ticks := (int64(now) - gridStart) * rate / second
	return time.Duration(gridStart + ticks*second/rate)
}
