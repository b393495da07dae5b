//go:build linux

package main

import (
	"fmt"
	"time"
)

const (
	payload = 32
	// window is the measured part of a turn.
	window = 3 * time.Second
	// turnLimit ends a turn that hangs.
	turnLimit = time.Minute
)

// The shares of the offered load between which a turn counts.
const (
	leastShare = 0.99
	mostShare  = 1.02
	// A count of what arrives within the window can be off by a tick, which at 30 Hz is 1.1% of it.
	leastWindowShare = 0.98
	// A state value that shares a tick with the next is superseded.
	leastStateShare = 0.9
	// Where the share is itself the result, only a collapse fails the turn.
	leastOverloadShare = 0.5
)

// workload is rooms of size players, each of which sends once a tick.
type workload struct{ rooms, size, hz int }

func (w workload) String() string {
	if w.rooms == 1 {
		return fmt.Sprintf("One room of %d at %d Hz", w.size, w.hz)
	}
	return fmt.Sprintf("%d rooms of %d at %d Hz", w.rooms, w.size, w.hz)
}

func (w workload) tickMillis() float64 { return 1000 / float64(w.hz) }

// percentDelivered fails unless the deliveries are at least that share of the offered load, and no more than all of it.
func (w workload) percentDelivered(perSecond, least float64) (float64, error) {
	share := perSecond / float64(w.rooms*w.size*(w.size-1)*w.hz)
	if share < least || share > mostShare {
		return 0, fmt.Errorf("%.1f%% of the offered load was delivered; is the machine busy?", 100*share)
	}
	return 100 * share, nil
}
