package transport

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tickrelay/tickrelay/relay/internal/alarm"
)

const (
	// workersFirst is how long after a tick's time the loop leaves the reading to a worker.
	workersFirst = 500 * time.Microsecond
	// A worker does not wait for another's reading if the lane was emptied as lately as this.
	freshEnough = 2 * time.Millisecond

	endOfTime = time.Duration(math.MaxInt64)
)

// lane is a pair of sockets, of which one gets the prompt packets. A gnet loop watches both while they are
// quiet. Once packets keep coming, the loop holds the lane: it wakes only for prompt packets, and the others
// stay in their socket until a worker reads them for its tick, or the handler's patience ends.
type lane struct {
	worker   int  // whose sessions it gets, or AnyWorker
	unsorted bool // the kernel steers nothing, so a prompt packet may be in either socket
	origin   time.Time
	closing  *atomic.Bool
	engine   *engine
	doorbell *alarm.Doorbell

	held      atomic.Bool  // written under mu
	emptiedAt atomic.Int64 // the same
	isFlooded atomic.Bool  // the same; the last drain gave up

	mu               sync.Mutex // held while reading and handling
	handler          Handler
	ordinary, prompt *inbox
	promptStream     stream
	heard            time.Duration // when a datagram last came
	err              error
}

// run handles the datagram that woke the loop, and returns when the lane is quiet again.
func (l *lane) run(first Datagram) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.handler.Datagrams([]Datagram{first})
	now := time.Since(l.origin)
	isLone := now-l.heard > quietAfter
	l.heard = now
	if emptied := l.drain(); emptied && isLone {
		return l.err
	}

	l.held.Store(true)
	l.mu.Unlock()
	err := l.doorbell.Answer(l.readOrRelease)
	l.mu.Lock()
	l.held.Store(false)
	l.doorbell.Expect(alarm.Never, false)
	if err != nil {
		return err
	}
	return l.err
}

// readOrRelease reports whether the lane is still held.
func (l *lane) readOrRelease() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.isOver() {
		return false
	}
	l.planNextRead(l.drain())
	return !l.isOver()
}

func (l *lane) isOver() bool {
	return l.err != nil || l.closing.Load() || time.Duration(l.emptiedAt.Load())-l.heard > quietAfter
}

// drainIfHeld is for workers. A lane that is not held may have an earlier datagram in gnet's hands.
func (l *lane) drainIfHeld() {
	if !l.held.Load() {
		return
	}
	if !l.mu.TryLock() {
		if time.Since(l.origin)-time.Duration(l.emptiedAt.Load()) < freshEnough || l.isFlooded.Load() {
			return
		}
		l.mu.Lock()
	}
	defer l.mu.Unlock()
	if l.held.Load() {
		l.planNextRead(l.drain())
	}
}

// planNextRead tells the doorbell when the loop must look again.
func (l *lane) planNextRead(emptied bool) {
	pause := l.handler.Patience(l.worker) + workersFirst
	pause = l.ordinary.inflow.limit(pause)
	streaming := l.promptStream.dense()
	switch {
	case !emptied || l.isOver():
		pause = 0
	case streaming || l.unsorted:
		pause = shortPause
	}
	l.doorbell.Expect(pause, !streaming)
}

// drain handles what waits in both sockets, in the order of its arrival, and reports whether that was all.
func (l *lane) drain() (emptied bool) {
	ordinary, prompt := l.ordinary, l.prompt
	ordinary.count, prompt.count = 0, 0
	l.fill(ordinary)
	l.fill(prompt)
	for l.err == nil && ordinary.count+prompt.count < maxDrain && !emptied {
		emptied = !l.advance()
	}
	for ordinary.holdsAny() && prompt.holdsAny() {
		l.handOverEarlier()
	}
	ordinary.handOver(l.handler, endOfTime)
	prompt.handOver(l.handler, endOfTime)

	now := time.Since(l.origin)
	l.promptStream.record(now, prompt.count)
	if ordinary.count+prompt.count > 0 {
		l.heard = now
	}
	l.isFlooded.Store(!emptied)
	if emptied {
		l.emptiedAt.Store(int64(now))
	}
	return emptied
}

// advance makes one step of the merge, and reports false if none is left. A datagram is handled only once
// the other socket is known to hold no earlier one.
func (l *lane) advance() bool {
	ordinary, prompt := l.ordinary, l.prompt
	switch {
	case l.handOverEarlier():
	case !ordinary.holdsAny() && (ordinary.mayHaveMore() || prompt.holdsAny()):
		l.fill(ordinary)
	case !prompt.holdsAny() && (prompt.mayHaveMore() || ordinary.holdsAny()):
		l.fill(prompt)
	default:
		return false
	}
	return true
}

func (l *lane) handOverEarlier() bool {
	return l.ordinary.handOver(l.handler, l.prompt.horizon()) || l.prompt.handOver(l.handler, l.ordinary.horizon())
}

func (l *lane) fill(in *inbox) {
	if err := in.fill(); err != nil {
		l.err = err
	}
}

// close returns when the loop has stopped. closing must be set.
func (l *lane) close() error {
	if l.doorbell == nil {
		l.engine.stop()
		return nil
	}
	l.mu.Lock() // or a plan that was made before could put the ring off
	l.doorbell.Expect(0, false)
	l.mu.Unlock()
	l.engine.stop()
	return l.doorbell.Close()
}
