package meter

import (
	"slices"
	"sync/atomic"
	"time"
)

var bounds = [...]time.Duration{
	25 * time.Microsecond, 100 * time.Microsecond, 250 * time.Microsecond, 500 * time.Microsecond,
	time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond, 10 * time.Millisecond, 25 * time.Millisecond,
	50 * time.Millisecond, 100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 5 * time.Second, 30 * time.Second,
}

// Bounds returns the upper bounds of a histogram's buckets, ascending. One more bucket holds the rest.
func Bounds() []time.Duration { return slices.Clone(bounds[:]) }

// Histogram counts durations. It is safe for concurrent use.
type Histogram struct {
	counts [len(bounds) + 1]atomic.Uint64
	sum    atomic.Int64
}

// Add counts one duration.
func (h *Histogram) Add(d time.Duration) {
	bucket, _ := slices.BinarySearch(bounds[:], d)
	h.counts[bucket].Add(1)
	h.sum.Add(int64(d))
}

// Count returns how many durations fell into a bucket.
func (h *Histogram) Count(bucket int) uint64 { return h.counts[bucket].Load() }

// Sum returns the total of the durations.
func (h *Histogram) Sum() time.Duration { return time.Duration(h.sum.Load()) }
