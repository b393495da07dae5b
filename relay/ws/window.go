package ws

import (
	"slices"
	"time"
)

const (
	maxUnacknowledged = 128 // frames: half a second at the highest tick rate
	minWindow         = 2 << 10
	firstWindow       = 16 << 10
	maxWindow         = 256 << 10
	// lateAfter is how much longer than the shortest round trip an acknowledgement may take before the
	// client counts as behind.
	lateAfter = 100 * time.Millisecond
	// After this many late round trips with the smallest window, the path itself has become longer.
	longerPathAfter = 8
)

// sentFrame waits for its acknowledgement.
type sentFrame struct {
	seq      int64
	at       time.Duration
	size     int
	reliable events // what a resume must send again
}

// window decides how much may be on its way to a client. Whatever has entered a TCP buffer can no longer
// be replaced by something fresher, so it keeps that to about one round trip's worth.
type window struct {
	frames   []sentFrame
	lastSeq  int64
	bytes    int
	limit    int
	shortest time.Duration // round trip of this connection; 0 until one is measured
	late     int           // round trips in a row, with the smallest window
	limited  bool          // the limit was reached since it last changed
	changed  int64         // the last frame that was sent under an earlier limit
}

// restart forgets what was learnt of the last connection.
func (w *window) restart(now time.Duration) {
	w.limit, w.shortest, w.limited, w.changed = firstWindow, 0, false, 0
	for i := range w.frames {
		w.frames[i].at = now
	}
}

// room returns the size of the next frame, which one event may overshoot. A window takes several, so
// that the link is not idle while an acknowledgement is on its way.
func (w *window) room(now time.Duration) int {
	if len(w.frames) >= maxUnacknowledged || len(w.frames) > 0 && now-w.frames[0].at > w.shortest+lateAfter {
		return 0
	}
	return min(w.limit-w.bytes, w.limit/4)
}

func (w *window) add(now time.Duration, size int, reliable events) (seq int64) {
	w.lastSeq++
	w.frames = append(w.frames, sentFrame{w.lastSeq, now, size, reliable})
	w.bytes += size
	w.limited = w.limited || w.bytes >= w.limit
	return w.lastSeq
}

// acknowledge takes every frame up to seq. The limit changes at most once in a round trip.
func (w *window) acknowledge(now time.Duration, seq int64) {
	count := 0
	for ; count < len(w.frames) && w.frames[count].seq <= seq; count++ {
		w.bytes -= w.frames[count].size
	}
	if count == 0 {
		return
	}
	took := max(1, now-w.frames[count-1].at)
	w.frames = slices.Delete(w.frames, 0, count)
	if w.shortest == 0 || took < w.shortest {
		w.shortest = took
	}
	switch delay := took - w.shortest; {
	case seq <= w.changed:
		return
	case delay > lateAfter && w.limit == minWindow:
		if w.late++; w.late >= longerPathAfter {
			w.shortest, w.late = took, 0
		}
	case delay > lateAfter:
		w.limit, w.late = max(minWindow, w.limit/2), 0
	case delay < lateAfter/2 && w.limited:
		w.limit = min(maxWindow, w.limit+w.limit/2)
	default:
		w.late = 0
		return
	}
	w.limited, w.changed = false, w.lastSeq
}
