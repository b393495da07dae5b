package backpressure

import "time"

// Held by TestBaseRoundTripIsTheLowestOfLate.
const (
	// assumedRoundTrip stands in until the first sample.
	assumedRoundTrip = 100 * time.Millisecond
	// The lowest round trip is forgotten after one or two of baseWindow. A shorter window follows a new
	// route sooner, but takes a queue that outlasts it for part of the path.
	baseWindow = 10 * time.Second
)

// baseRoundTrip is the round trip of the path without queues: the lowest of late.
type baseRoundTrip struct {
	lowest       time.Duration // of this window; 0 before the first sample
	lowestBefore time.Duration // of the window before
	windowStart  time.Duration
}

func (b *baseRoundTrip) get() time.Duration {
	if b.lowest == 0 {
		return assumedRoundTrip
	}
	return min(b.lowest, b.lowestBefore)
}

func (b *baseRoundTrip) add(now, rtt time.Duration) {
	switch {
	case b.lowest == 0:
		*b = baseRoundTrip{lowest: rtt, lowestBefore: rtt, windowStart: now}
	case now-b.windowStart > baseWindow:
		*b = baseRoundTrip{lowest: rtt, lowestBefore: b.lowest, windowStart: now}
	default:
		b.lowest = min(b.lowest, rtt)
	}
}

// replace takes the round trip of a path that has become longer.
func (b *baseRoundTrip) replace(rtt time.Duration) {
	b.lowest = rtt
	b.lowestBefore = rtt
}

// A round trip is level while it stays within the sum of these. With wider bounds a queue that drains
// slowly passes for a longer path; with narrower ones, noise hides that path. Held by TestPlateauIsALevelRoundTrip.
const (
	levelTolerance = 5 * time.Millisecond
	levelFraction  = 16 // one part in so many of the round trip
	levelJitters   = 5
)

// A cut shows in the round trip within the sum of these. Waiting longer starves a path that has only
// become longer. Held by TestPlateauIsALevelRoundTrip.
const (
	cutShowsInTrips = 2
	cutShowsSlack   = 150 * time.Millisecond
)

// plateau tells a longer path from a queue: cuts shorten a queue, and leave a longer path as it is.
type plateau struct {
	rtt, since time.Duration
}

// follow starts a new plateau if the round trip has left this one.
func (p *plateau) follow(now, rtt, jitter time.Duration) {
	tolerance := levelTolerance + p.rtt/levelFraction + levelJitters*jitter
	if (rtt - p.rtt).Abs() > tolerance {
		*p = plateau{rtt: rtt, since: now}
	}
}

// outlastsCuts reports whether a queue of the sender's own making would have shrunk by now.
func (p *plateau) outlastsCuts(now, rtt time.Duration) bool {
	return now-p.since > cutShowsInTrips*rtt+cutShowsSlack
}
