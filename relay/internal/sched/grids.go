package sched

import (
	"cmp"
	"slices"
	"sync"
	"time"
)

// Grid is the times of the ticks that all tasks of one rate and phase share.
type Grid struct {
	rate   int64 // ticks a second
	offset int64 // of the first in each second
}

const second = int64(time.Second)

// TickZero returns the last tick at or before now.
func (g Grid) TickZero(now time.Duration) time.Duration { return g.tickAfter(now, 0) }

// tickAfter returns the time of the tick that is that many after the last one.
func (g Grid) tickAfter(now time.Duration, ticks int64) time.Duration {
	// A period is no whole number of nanoseconds, so the grid starts afresh each second.
	start := g.offset + (int64(now)-g.offset)/second*second
	ticks += (int64(now) - start) * g.rate / second
	return time.Duration(start + ticks*second/g.rate)
}

// Grids counts the tasks on each grid, also those that sleep. It is safe for concurrent use, and the zero
// value is empty. There are at most maxPhases grids for each rate.
type Grids struct {
	mu    sync.Mutex
	tasks map[Grid]int
	next  time.Duration // of any grid, as of the last look
}

// Add counts a task on the least used of the grids, which it returns.
func (g *Grids) Add(choices []Grid) Grid {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.tasks == nil {
		g.tasks = map[Grid]int{}
	}
	grid := slices.MinFunc(choices, func(a, b Grid) int { return cmp.Compare(g.tasks[a], g.tasks[b]) })
	g.tasks[grid]++
	g.next = 0
	return grid
}

// Remove undoes an Add.
func (g *Grids) Remove(grid Grid) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.tasks[grid]--
	if g.tasks[grid] == 0 {
		delete(g.tasks, grid)
	}
}

// NextTick returns the first tick of any grid after now, or Never.
func (g *Grids) NextTick(now time.Duration) time.Duration {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.next <= now {
		g.next = Never
		for grid := range g.tasks {
			g.next = min(g.next, grid.tickAfter(now, 1))
		}
	}
	return g.next
}
