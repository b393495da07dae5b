package framing

import (
	"time"

	"github.com/tickrelay/tickrelay/backpressure"
	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/session"
)

// This file is the wire as its link sees it.

const (
	// scarceWindow is the most that a client has under way while memory is short.
	scarceWindow = 32 << 10
	// controlStep is the size of a frame that passes a closed window.
	controlStep = 16 << 10
	// takingGrace is how long a client may acknowledge nothing, beyond two round trips, and still slow its senders.
	takingGrace = time.Second

	// reportDelay lets news of taken commands ride on a frame of events, unless the client may be waiting for it.
	reportDelay    = 50 * time.Millisecond
	reportCommands = 64
	reportBytes    = 32 << 10
)

// allowance is the bytes that the next frame may have.
type allowance struct{ data, control int }

// flushResult is what a link has made of an allowance.
type flushResult struct {
	frame      *frame
	large      *codec.Span // nil unless a large message follows the frame
	queued     int
	dropped    uint64
	leftOver   bool // the queue has more
	redirected bool
}

type flushOutcome struct {
	leftOver  bool
	blocked   bool // the wire wakes the worker when that changes
	reportDue time.Duration
}

func (w *Wire) beginFlush(now time.Duration, waiting *backpressure.Stats) (_ allowance, rate int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	window, free := &w.outlet.window, w.free(now)
	isBacklog := waiting.StateKeys > 0 || waiting.Reliable+waiting.Unreliable > free
	switch {
	case free > 0 && isBacklog:
		return allowance{window.step(free), window.step(free)}, window.rate()
	case free > 0:
		return allowance{free, free}, window.rate()
	case w.outlet.isReady() && window.takesControl():
		return allowance{control: controlStep}, window.rate()
	}
	return allowance{}, window.rate()
}

func (w *Wire) free(now time.Duration) int {
	if !w.outlet.isReady() {
		return 0
	}
	if w.keeper.IsShortOfMemory() {
		return w.outlet.window.free(now, scarceWindow)
	}
	return w.outlet.window.free(now, maxWindow)
}

// endFlush takes over the holds on the result's spans.
func (w *Wire) endFlush(now time.Duration, result *flushResult) flushOutcome {
	w.mu.Lock()
	defer w.mu.Unlock()
	o := &w.outlet
	o.status.queued, w.dropped = result.queued, result.dropped
	w.toldClosed = w.toldClosed || result.redirected
	if result.frame.count > 0 {
		o.send(now, result.frame)
	}
	if result.large != nil {
		o.sendLarge(now, *result.large)
	}
	if w.ended {
		o.release() // it ended in the middle of the flush
	}
	w.blocked = result.leftOver && w.free(now) == 0
	return flushOutcome{leftOver: result.leftOver, blocked: w.blocked, reportDue: w.reportIfDue(now)}
}

// reportIfDue tells the client of commands that were taken, if no frame has. It returns when it will.
func (w *Wire) reportIfDue(now time.Duration) (due time.Duration) {
	o := &w.outlet
	taken, freed := o.status.taken-o.reported.taken, o.reported.queued-o.status.queued
	due = o.reportedAt + reportDelay
	switch {
	case taken == 0 && freed <= 0 || o.socket == nil:
		return session.Never
	case !o.isReady():
		return now + reportDelay
	case now < due && taken < reportCommands && max(freed, -freed) < reportBytes:
		return due
	}
	o.write(now, 0, nil, 0)
	return session.Never
}

func (w *Wire) isTaking(now time.Duration) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	o := &w.outlet
	return o.socket != nil && (len(o.window.frames) == 0 || now-o.progressed < takingGrace+2*o.window.roundTrip)
}

func (w *Wire) trim(idle bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if idle {
		w.outlet.trim()
	}
	w.inbox.trim()
}
