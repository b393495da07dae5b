package framing

import (
	"slices"
	"time"

	"github.com/tickrelay/tickrelay/codec"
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
	// framesPerWindow is for a backlog, so that the link is not idle while an acknowledgement is on its way.
	framesPerWindow = 4

	// Control messages pass a closed window, as they do over UDP, up to these.
	maxControlFrames = 1024
	maxControlBytes  = 2 * maxWindow

	// leastRoundTrip keeps a small window on a short path from counting as a fast link.
	leastRoundTrip = 10 * time.Millisecond
	// roundTripMemory is how many samples the round trip and its jitter average over.
	roundTripMemory = 8
	// longestProbe is where a late answer says more about the page than about its path.
	longestProbe = 3 * time.Second
)

// sentFrame waits for its acknowledgement.
type sentFrame struct {
	at     time.Duration
	size   int
	pieces int  // how many of the window's are its own
	large  bool // its one piece is one message, which is written in fragments
}

// isProbe reports whether the frame only measures the round trip. It must not change what else the client is sent.
func (f *sentFrame) isProbe() bool { return f.size == 0 }

// window decides how much may be on its way to a client. Whatever has entered a TCP buffer can no longer
// be replaced by something fresher, so it keeps that to about one round trip's worth.
type window struct {
	frames   []sentFrame
	pieces   []piece // what a resume must send again
	lastSeq  int64
	bytes    int
	limit    int
	shortest time.Duration // round trip of this connection; 0 until one is measured
	late     int           // round trips in a row, with the smallest window
	limited  bool          // the limit was reached since it last changed
	changed  int64         // the last frame that was sent under an earlier limit

	roundTrip, jitter time.Duration
	page              pauseGauge
}

// restart forgets what was learnt of the last connection.
func (w *window) restart(now time.Duration) {
	w.limit, w.shortest, w.limited, w.changed = firstWindow, 0, false, 0
	for i := range w.frames {
		w.frames[i].at = now
	}
}

// acknowledged returns the last frame that the client has.
func (w *window) acknowledged() int64 { return w.lastSeq - int64(len(w.frames)) }

// checkSeq refuses a client whose last frame cannot be that one.
func (w *window) checkSeq(seq int64) *codec.Error {
	if seq < w.acknowledged() || seq > w.lastSeq {
		return codec.ProtocolError.With("seq must be from %d to %d", w.acknowledged(), w.lastSeq)
	}
	return nil
}

// free returns what may be sent now, if no more than most should be under way. One event may overshoot it.
func (w *window) free(now time.Duration, most int) int {
	waiting := w.frames
	if len(waiting) > 0 && waiting[0].isProbe() { // one is sent only into an empty window
		waiting = waiting[1:]
	}
	if len(waiting) >= maxUnacknowledged || len(waiting) > 0 && now-waiting[0].at > w.shortest+w.page.pause+lateAfter {
		return 0
	}
	return max(0, min(w.limit, most)-w.bytes)
}

// step returns the size of the next frame of a backlog.
func (w *window) step(free int) int { return min(free, w.limit/framesPerWindow) }

func (w *window) takesControl() bool {
	return len(w.frames) < maxControlFrames && w.bytes < maxControlBytes
}

// rate is what the limit lets through while no queue stands.
func (w *window) rate() int {
	return int(float64(w.limit) / max(w.shortest, leastRoundTrip).Seconds())
}

// add takes over the holds on the pieces.
func (w *window) add(now time.Duration, size int, pieces []piece, large bool) (seq int64) {
	w.lastSeq++
	w.frames = append(w.frames, sentFrame{now, size, len(pieces), large})
	w.pieces = append(w.pieces, pieces...)
	w.bytes += size
	w.limited = w.limited || w.bytes >= w.limit
	return w.lastSeq
}

// frame returns one that is not acknowledged.
func (w *window) frame(seq int64) (*sentFrame, []piece) {
	index, first := seq-w.acknowledged()-1, 0
	for _, earlier := range w.frames[:index] {
		first += earlier.pieces
	}
	f := &w.frames[index]
	return f, w.pieces[first:][:f.pieces]
}

// dropPieces leaves the frames empty, for a client that is to learn nothing more but why it was closed.
func (w *window) dropPieces() {
	w.release(len(w.pieces))
	for i := range w.frames {
		w.frames[i].pieces, w.frames[i].large = 0, false
	}
}

func (w *window) release(pieces int) {
	for _, p := range w.pieces[:pieces] {
		p.span.Release()
	}
	w.pieces = slices.Delete(w.pieces, 0, pieces)
}

// memory returns the size of its own lists. The runs are charged by whoever made them.
func (w *window) memory() int {
	const frameSize, pieceSize = 32, 24
	return frameSize*cap(w.frames) + pieceSize*cap(w.pieces)
}

// acknowledge takes every frame up to seq, and reports whether any was new.
func (w *window) acknowledge(now time.Duration, seq int64) bool {
	count, pieces := int(seq-w.acknowledged()), 0
	if count <= 0 {
		return false
	}
	for _, f := range w.frames[:count] {
		w.bytes -= f.size
		pieces += f.pieces
		if !f.isProbe() {
			w.page.add(now, now-f.at-w.shortest, f.size)
		}
	}
	last := w.frames[count-1]
	took := max(1, now-last.at)
	w.frames = slices.Delete(w.frames, 0, count)
	w.release(pieces)
	if !last.isProbe() {
		w.measure(took)
		w.adapt(seq, took)
	} else if took < longestProbe {
		w.measure(took)
		w.roundTrip = took // the average is of old samples
	}
	return true
}

func (w *window) measure(took time.Duration) {
	if w.shortest == 0 {
		w.roundTrip, w.jitter = took, 0
	}
	w.jitter += ((took - w.roundTrip).Abs() - w.jitter) / roundTripMemory
	w.roundTrip += (took - w.roundTrip) / roundTripMemory
}

// adapt changes the limit at most once in a round trip.
func (w *window) adapt(seq int64, took time.Duration) {
	if w.shortest == 0 || took < w.shortest {
		w.shortest = took
	}
	switch delay := took - w.shortest - w.page.pause; {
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
