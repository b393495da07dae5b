//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// figure is something that a turn measures.
type figure struct {
	name     string
	decimals int
}

var (
	cost          = figure{"ns/delivery", 0}
	coreShare     = figure{"% of a core", 2}
	coreShareLeft = figure{"% once they left", 2}
	switches      = figure{"switches/s", 0}
	delivered     = figure{"% delivered", 2}
	medianDelay   = figure{"p50 ms", 2}
	tailDelay     = figure{"p99 ms", 2}
)

type figures map[figure]float64

type contender struct {
	name     string
	programs []string // that must be built first
	turn     func(context.Context) (figures, error)
}

// outcome is a row with the median figures of each contender that had a good turn.
type outcome struct {
	row
	medians map[string]figures
	turns   map[string]int
}

// race runs every turn, and returns the errors of those that failed along with the outcome of the rest.
func race(r row, rounds int) (outcome, error) {
	samples := map[string][]figures{}
	var failures error
	for round := 1; round <= rounds; round++ {
		for _, c := range r.contenders {
			ctx, endTurn := context.WithTimeout(context.Background(), turnLimit)
			sample, err := c.turn(ctx)
			endTurn()
			if err != nil {
				failures = errors.Join(failures, fmt.Errorf("%s, %s, round %d: %w", r.name, c.name, round, err))
				continue
			}
			samples[c.name] = append(samples[c.name], sample)
		}
	}
	o := outcome{row: r, medians: map[string]figures{}, turns: map[string]int{}}
	for name, turns := range samples {
		o.medians[name] = medians(turns)
		o.turns[name] = len(turns)
	}
	return o, failures
}

func medians(turns []figures) figures {
	middle := figures{}
	for f := range turns[0] {
		var values []float64
		for _, turn := range turns {
			values = append(values, turn[f])
		}
		slices.Sort(values)
		middle[f] = (values[(len(values)-1)/2] + values[len(values)/2]) / 2
	}
	return middle
}
