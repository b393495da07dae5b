//go:build linux

package main

import (
	"maps"
	"math"
	"slices"
	"time"
)

// histogram counts latencies by the millisecond. The last bucket takes all that are longer.
type histogram [2001]uint32

func (h *histogram) merge(other *histogram) {
	for i, count := range other {
		h[i] += count
	}
}

func (h *histogram) total() (total uint64) {
	for _, count := range h {
		total += uint64(count)
	}
	return total
}

func (h *histogram) quantile(q float64) time.Duration {
	i := 0
	for rank := int64(math.Ceil(q * float64(h.total()))); rank > int64(h[i]); i++ {
		rank -= int64(h[i])
	}
	return time.Duration(i) * time.Millisecond
}

// timeline has a histogram for the writes of each Unix second.
type timeline map[int64]*histogram

func (t timeline) of(second int64) *histogram {
	if t[second] == nil {
		t[second] = new(histogram)
	}
	return t[second]
}

// add counts, for each write after last, the time until the receiver held that value or a newer one.
// Counting only the values that arrive would hide a stall, since state is always sent fresh.
func (t timeline) add(last, next position, arrived int64) {
	writes := next.count - last.count
	for i := int64(1); i <= writes; i++ {
		written := last.at + (next.at-last.at)*i/writes
		h := t.of(written / 1e6)
		h[min(max(arrived-written, 0)/1e3, int64(len(h)-1))]++
	}
}

// latencyOf pools what the members of one kind received.
func latencyOf(members []*ledger, kind string) *histogram {
	var all histogram
	for _, member := range members {
		for _, h := range member.latency {
			if member.kind == kind {
				all.merge(h)
			}
		}
	}
	return &all
}

// p99BySecond pools all members, in milliseconds.
func p99BySecond(members []*ledger) (p99s []int64) {
	all := timeline{}
	for _, member := range members {
		for second, h := range member.latency {
			all.of(second).merge(h)
		}
	}
	for _, second := range slices.Sorted(maps.Keys(all)) {
		p99s = append(p99s, all[second].quantile(0.99).Milliseconds())
	}
	return p99s
}
