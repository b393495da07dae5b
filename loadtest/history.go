package loadtest

import (
	"slices"

	"github.com/tickrelay/tickrelay/codec"
)

// The gaps that a receiver remembers for each sender. Those of an unreliable mode mostly stay open for good.
const (
	maxReliableGaps   = 4096
	maxUnreliableGaps = 32
)

// promise is what the test's mode guarantees.
type promise struct {
	mode  codec.Mode
	state bool
}

type verdict uint8

const (
	inOrder verdict = iota
	duplicate
	outOfOrder
)

// history is what one receiver has had from one sender.
type history struct {
	member codec.MemberID // a churning sender comes back with a higher one
	next   uint32         // one above the highest sequence number
	gaps   *gaps          // nil until something is skipped
}

type gaps struct {
	open      []gap  // ascending
	forgotten uint32 // nothing is known below this
}

type gap struct{ from, to uint32 }

// record notes a message, and says whether it broke the promise.
func (h *history) record(from codec.MemberID, sequence uint32, p promise) verdict {
	if from == h.member && sequence == h.next {
		h.next++
		return inOrder
	}
	first := from > h.member
	if first {
		*h = history{member: from}
	}
	switch {
	case from < h.member: // the last words of an earlier session
		return inOrder
	case sequence >= h.next:
		h.skipTo(sequence, p)
		if p.mode == codec.Ordered && !first {
			return outOfOrder
		}
		return inOrder
	case h.gaps == nil || !h.gaps.fill(sequence):
		return duplicate
	case p.state || p.mode == codec.Sequenced || p.mode == codec.Ordered:
		return outOfOrder
	}
	return inOrder
}

func (h *history) skipTo(sequence uint32, p promise) {
	if sequence > h.next {
		if h.gaps == nil {
			h.gaps = new(gaps)
		}
		g, limit := h.gaps, maxUnreliableGaps
		if p.mode.IsReliable() {
			limit = maxReliableGaps
		}
		if len(g.open) >= limit {
			g.forgotten = g.open[limit/2].from
			g.open = slices.Delete(g.open, 0, limit/2)
		}
		g.open = append(g.open, gap{h.next, sequence})
	}
	h.next = sequence + 1
}

// fill reports false if the number is known to have come before.
func (g *gaps) fill(sequence uint32) bool {
	i := slices.IndexFunc(g.open, func(open gap) bool { return sequence >= open.from && sequence < open.to })
	if i < 0 {
		return sequence < g.forgotten
	}
	parts := []gap{{g.open[i].from, sequence}, {sequence + 1, g.open[i].to}}
	g.open = slices.Replace(g.open, i, i+1, slices.DeleteFunc(parts, func(part gap) bool { return part.from == part.to })...)
	return true
}
