package ws

import (
	"slices"
	"sync"
	"time"

	"github.com/tickrelay/tickrelay/relay/internal/meter"
)

const (
	// allowance is what a holding may have however full its pool is, so that small messages always flow.
	allowance = 32 << 10
	// While others wait, a holding must take in or pass on leastProgress within each stallPatience. More
	// patience spares slower links, and lets each client that never finishes hold the others up for longer.
	leastProgress = 16 << 10
	stallPatience = 2 * time.Second
	// A message that goes through the pool is in the relay's queues as well, once or twice. One that
	// takes more than this part of the meter could not be charged for all that, and so would never pass.
	largestMeteredPart = 3
)

// pool is the part of the relay's meter that the sessions' commands may take. It is safe
// for concurrent use.
//
// Unfinished messages could fill it, and then none could finish. So those that it refuses take turns: one
// at a time finishes its message beyond the limit, and off the meter if that cannot take it. The next turn
// begins when this message has left.
type pool struct {
	meter *meter.Meter
	limit int

	mu      sync.Mutex
	total   int
	waiting []*holding // by the time when their message was first refused
	turn    *holding
	// Turns go to the oldest and the newest by turns. So nobody waits for ever, and a crowd that came
	// earlier and never finishes does not hold up a newcomer for long.
	newestIsNext bool
}

// holding is one session's bytes in a pool. The pool's lock guards it.
type holding struct {
	pool *pool
	// reading is locked by the socket whose message grows the holding. After a resume, two may try.
	reading sync.Mutex

	bytes    int
	metered  int  // less than bytes only in its turn
	oversize bool // its turn is off the meter
	finished bool // the message of its turn is whole

	waits     bool
	refusedAt time.Time // zero unless its current message has been refused

	progress     int // since progressedAt
	progressedAt time.Time
}

// grow asks for bytes that are about to be allocated. After a refusal, ask again soon, or call finish.
func (h *holding) grow(now time.Time, bytes int) bool {
	p := h.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.turn != h && p.total+bytes <= p.limit && reserve(p.meter, bytes):
		h.metered += bytes
	case h.bytes+bytes <= allowance: // settle charges it, even beyond the meter's limit
	case h.hasTurn() || h.waitForTurn(now):
		h.meterInTurn(bytes)
	default:
		return false
	}
	if h.waits {
		h.stopWaiting()
		h.progressedAt = now // the wait was not its fault
	}
	h.add(now, bytes)
	return true
}

// adjust gives bytes back, or adds some that cannot be refused.
func (h *holding) adjust(now time.Time, bytes int) {
	if bytes == 0 {
		return
	}
	h.pool.mu.Lock()
	defer h.pool.mu.Unlock()
	h.add(now, bytes)
}

// finish says that the message for which the holding grew is whole, or given up.
func (h *holding) finish() {
	h.pool.mu.Lock()
	defer h.pool.mu.Unlock()
	h.stopWaiting()
	h.refusedAt = time.Time{}
	h.finished = true
	h.settle()
}

// advance notes progress that has freed no memory yet.
func (h *holding) advance(now time.Time, bytes int) {
	h.pool.mu.Lock()
	defer h.pool.mu.Unlock()
	h.noteProgress(now, bytes)
}

// stalls reports whether others have waited for memory that this holding keeps and hardly uses.
func (h *holding) stalls(now time.Time) bool {
	p := h.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	heldUpByPool := h.waits && p.turn != h
	if heldUpByPool || !h.isInTheWay() || now.Sub(h.progressedAt) < stallPatience {
		return false
	}
	other := slices.IndexFunc(p.waiting, func(w *holding) bool { return w != h })
	return other >= 0 && now.Sub(p.waiting[other].refusedAt) >= stallPatience
}

// holdsMuch reports whether the holding could come to stall others without growing.
func (h *holding) holdsMuch() bool {
	h.pool.mu.Lock()
	defer h.pool.mu.Unlock()
	return h.isInTheWay()
}

func (h *holding) isInTheWay() bool { return h.bytes > allowance || h.pool.turn == h }

func (h *holding) hasTurn() bool { return h.pool.turn == h && !h.finished }

// waitForTurn joins those that wait, and takes the turn if it is due.
func (h *holding) waitForTurn(now time.Time) (taken bool) {
	p := h.pool
	if h.refusedAt.IsZero() {
		h.refusedAt = now
	}
	if !h.waits {
		h.waits = true
		p.waiting = slices.Insert(p.waiting, p.placeOf(h.refusedAt.Add(time.Nanosecond)), h)
	}
	next := p.waiting[0]
	if p.newestIsNext {
		next = p.waiting[len(p.waiting)-1]
	}
	if p.turn != nil || next != h {
		return false
	}
	p.turn = h
	p.newestIsNext = !p.newestIsNext
	h.finished = false
	return true
}

// placeOf returns how many of those that wait were refused before that time.
func (p *pool) placeOf(refusedAt time.Time) int {
	i, _ := slices.BinarySearchFunc(p.waiting, refusedAt, func(h *holding, at time.Time) int { return h.refusedAt.Compare(at) })
	return i
}

func (h *holding) stopWaiting() {
	if p := h.pool; h.waits {
		i := p.placeOf(h.refusedAt)
		i += slices.Index(p.waiting[i:], h)
		p.waiting = slices.Delete(p.waiting, i, i+1)
		h.waits = false
	}
}

func (h *holding) meterInTurn(bytes int) {
	account := h.pool.meter
	h.oversize = h.oversize || h.bytes+bytes > account.Limit()/largestMeteredPart
	if !h.oversize && reserve(account, bytes) {
		h.metered += bytes
	}
}

func (h *holding) noteProgress(now time.Time, bytes int) {
	h.progress += bytes
	if h.progress >= leastProgress || !h.isInTheWay() {
		h.progress = 0
		h.progressedAt = now
	}
}

func (h *holding) add(now time.Time, bytes int) {
	h.noteProgress(now, max(bytes, -bytes))
	h.bytes += bytes
	h.pool.total += bytes
	h.settle()
}

// settle ends the holding's turn if its message is out of the way, and brings the meter up to date.
func (h *holding) settle() {
	p := h.pool
	fitsPool := p.total <= p.limit && h.metered >= h.bytes && !h.oversize
	if p.turn == h && h.finished && (h.bytes <= allowance || fitsPool) {
		p.turn = nil
		h.oversize = false
	}
	due := h.bytes
	if h.oversize {
		due = 0
	} else if p.turn == h {
		due = min(h.bytes, h.metered)
	}
	p.meter.Charge(due - h.metered)
	h.metered = due
}
