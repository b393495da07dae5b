package sched

import "time"

const (
	// phaseSpacing sets apart the ticks of different tasks. Those with the same phase share a wake-up, and
	// their datagrams a system call.
	phaseSpacing = 4 * time.Millisecond
	maxPhases    = 8
)

// TickZero returns the last time before now on a grid that all tasks of this rate and phase share.
// Consecutive turns get consecutive phases.
func TickZero(now time.Duration, ticksPerSecond, turn int) time.Duration {
	rate := time.Duration(ticksPerSecond)
	phases := min(max(time.Second/rate/phaseSpacing, 1), maxPhases)
	offset := time.Second * (time.Duration(turn) % phases) / phases / rate
	// A period is no whole number of nanoseconds, so the grid starts afresh each second.
	wholeSeconds := (now - offset).Truncate(time.Second)
	ticks := (now - offset - wholeSeconds) * rate / time.Second
	return offset + wholeSeconds + ticks*time.Second/rate
}
