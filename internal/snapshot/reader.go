package snapshot

import (
	"fmt"
	"math"
	"sync/atomic"

	"github.com/tickrelay/tickrelay/codec"
)

// Reader is a snapshot that has been checked, so that restoring it cannot fail.
type Reader struct {
	Room
	runs []*codec.Run
}

// MaxValues lifts the limit of [codec.Unmarshal], which is meant for what clients send.
func (*Room) MaxValues() int { return math.MaxInt }

// versioned is what every version of a snapshot has.
type versioned struct {
	Version int `msgpack:"version"`
}

func (*versioned) MaxValues() int { return math.MaxInt }

// Parse decodes any bytes, and keeps no reference to them. The caller releases the reader.
func Parse(encoded []byte) (*Reader, error) {
	r := new(Reader)
	err := codec.Unmarshal(encoded, &r.Room)
	if other := new(versioned); err != nil && codec.Unmarshal(encoded, other) == nil {
		r.Version = other.Version
	}
	if r.Version > Version {
		return nil, fmt.Errorf("the room's snapshot has version %d, and this relay reads up to version %d", r.Version, Version)
	}
	if err == nil {
		err = r.parseRuns()
	}
	if err == nil {
		err = r.check()
	}
	if err != nil {
		r.Release()
		return nil, fmt.Errorf("the room's snapshot is damaged: %w", err)
	}
	return r, nil
}

func (r *Reader) parseRuns() error {
	for i, saved := range r.Runs {
		run, err := codecPlumbing.ParseRun(saved.Kind, saved.Channel, saved.Tick, saved.Entries)
		if err != nil {
			return fmt.Errorf("run %d: %w", i, err)
		}
		r.runs = append(r.runs, run)
	}
	r.Runs = nil
	return nil
}

// Meter charges the runs to an account for as long as anyone holds them.
func (r *Reader) Meter(account *atomic.Int64) {
	for _, run := range r.runs {
		run.Meter(account)
	}
}

// Span returns a span of the snapshot's, which whoever keeps it must retain.
func (r *Reader) Span(saved Span) codec.Span {
	run, from, gapFrom, gapTo, to := r.runs[saved[0]], saved[1], saved[2], saved[3], saved[4]
	_, span := run.Without(gapFrom, gapTo).Split(from)
	span, _ = span.Split(gapFrom - from + to - gapTo)
	return span
}

// Release gives up the runs that nobody has retained.
func (r *Reader) Release() {
	for _, run := range r.runs {
		run.Release()
	}
	r.runs = nil
}
