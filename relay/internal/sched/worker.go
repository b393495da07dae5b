package sched

import (
	"container/heap"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/tickrelay/tickrelay/relay/internal/alarm"
)

const (
	// runsPerTurn is how many runs a worker with work left over makes before it lets other goroutines have
	// its core. Two finish an ordinary tick that is a little longer than a slice.
	runsPerTurn = 2
	// lastRunsLimit bounds the time that a worker takes to finish its tasks when it is stopped.
	lastRunsLimit = time.Second
)

// IO is a worker's side of the network.
type IO interface {
	// Read takes in what waits, which may wake tasks.
	Read()
	// Send sends what the tasks have batched.
	Send()
}

// Worker runs tasks, one at a time.
type Worker struct {
	clock    func() time.Duration
	io       IO
	lateness lateness

	// These belong to the goroutine that runs it.
	slice Slice
	now   time.Duration // when the clock was last read
	sent  time.Duration // when the batch was last sent
	alone bool          // since it woke, no other thread may be watching the timers and sockets

	mu       sync.Mutex
	due      taskHeap
	yielded  []*Task       // in the order in which they go on
	sleeping time.Duration // until when; 0 while it runs
	alarm    *alarm.Alarm  // another goroutine can bring it forward without waking the sleeper
}

// NewWorker returns a worker with no tasks. [Worker.Loop] runs it, or a simulation calls [Worker.Run].
func NewWorker(clock func() time.Duration, io IO) *Worker {
	return &Worker{clock: clock, io: io, slice: Slice{clock: clock}}
}

// Deadline returns when [Worker.Run] next has something to do.
func (w *Worker) Deadline() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.deadlineLocked()
}

func (w *Worker) deadlineLocked() time.Duration {
	deadline := Never
	if len(w.due) > 0 {
		deadline = w.due[0].deadline()
	}
	if len(w.yielded) > 0 {
		deadline = min(deadline, w.yielded[0].ready)
	}
	return deadline
}

// Run gives a pass to every task that is due, and then goes on with tasks that yielded in earlier runs.
func (w *Worker) Run() { w.runDueBy(w.clock()) }

func (w *Worker) runDueBy(due time.Duration) {
	w.lateness.addIdle(min(due, w.Deadline()) - w.now)
	w.io.Read()
	began := w.clock()
	w.now, w.sent = began, began
	unfinished := len(w.yielded) // only this goroutine changes the list
	if unfinished > 0 {
		due = max(due, began) // what the read has just woken goes first too
	}
	for t := w.takeDue(due); t != nil; t = w.takeDue(due) {
		w.pass(t)
	}
	w.resume(unfinished, w.now-began)
	w.io.Send()
}

// resume gives a slice each to at most count tasks that yielded. Together they get one slice, or as long
// as the due tasks took, so that neither kind starves the other.
func (w *Worker) resume(count int, share time.Duration) {
	if count == 0 {
		return
	}
	w.io.Send()
	w.sent = w.now
	until := w.now + share
	for range count {
		w.pass(w.takeYielded())
		if w.now >= until {
			return
		}
	}
}

func (w *Worker) pass(t *Task) {
	if w.now-w.sent >= SliceLength {
		w.io.Send()
		w.ExpectDelay()
		w.io.Read()
		w.now = w.clock()
		w.sent = w.now
	}
	began := w.now
	t.waited += max(0, began-t.ready)
	t.lastPass.Store(int64(began))
	w.slice.begin(began)
	next := t.job.Pass(began, &w.slice)
	w.now = began + w.slice.End()
	t.ready = w.now
	if next != Yield || t.waited > lateAfter {
		w.lateness.addPass(t.waited)
		t.waited = 0
	}
	if next == Yield {
		w.putBehind(t)
	} else {
		w.reschedule(t, max(next, began+1))
	}
}

func (w *Worker) takeDue(by time.Duration) *Task {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.due) == 0 || w.due[0].deadline() > by {
		return nil
	}
	t := heap.Pop(&w.due).(*Task)
	t.ready = max(t.ready, t.deadline())
	t.due.Store(int64(Never))
	return t
}

func (w *Worker) takeYielded() *Task {
	w.mu.Lock()
	defer w.mu.Unlock()
	t := w.yielded[0]
	w.yielded = slices.Delete(w.yielded, 0, 1)
	return t
}

func (w *Worker) putBehind(t *Task) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if t.heapIndex >= 0 {
		heap.Remove(&w.due, t.heapIndex)
	}
	t.yielded = true
	w.yielded = append(w.yielded, t)
}

// reschedule follows a pass that did not yield. Whatever woke the task meanwhile still counts.
func (w *Worker) reschedule(t *Task, next time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	next = min(next, t.deadline())
	if t.yielded {
		t.yielded = false
		next = max(next, w.now) // behind those that became due while it worked
	}
	if next != Never {
		w.enqueue(t, next)
	}
}

func (w *Worker) bringForward(t *Task, at time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case at >= t.deadline():
	case t.yielded:
		t.due.Store(int64(at))
	default:
		w.enqueue(t, at)
	}
}

func (w *Worker) enqueue(t *Task, at time.Duration) {
	t.due.Store(int64(at))
	if t.heapIndex < 0 {
		heap.Push(&w.due, t)
	} else {
		heap.Fix(&w.due, t.heapIndex)
	}
	if at < w.sleeping {
		w.setAlarm(at)
	}
}

func (w *Worker) setAlarm(at time.Duration) {
	w.sleeping = at
	w.alarm.Set(at - w.clock())
}

// ExpectDelay is called by a task that is about to do something of unknown length.
//
// The thread that the alarm woke is the one that watched all timers and sockets, and Go starts no other for
// that. This is what makes a short run cheap, but in a long one the other workers would oversleep.
func (w *Worker) ExpectDelay() {
	if w.alone {
		w.alone = false
		runtime.Gosched()
	}
}

// Loop runs the worker in real time until its alarm is closed, and then once more for what was asked before that.
func (w *Worker) Loop(alarm *alarm.Alarm) {
	w.alarm = alarm
	for awake := true; awake; awake = w.sleep() {
		w.Run()
		for runs := 1; runs < runsPerTurn && len(w.yielded) > 0; runs++ {
			w.ExpectDelay()
			w.Run()
		}
	}
	w.finish()
}

// sleep waits until a task is due, and returns false if the worker was stopped.
func (w *Worker) sleep() bool {
	if len(w.yielded) > 0 || w.Deadline() <= w.now {
		w.alone = false
		runtime.Gosched()
		return !w.alarm.Closed()
	}
	w.mu.Lock()
	w.setAlarm(w.deadlineLocked())
	w.mu.Unlock()
	defer w.wakeUp()
	w.alone = true
	return w.alarm.Wait()
}

func (w *Worker) wakeUp() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.sleeping = 0
}

// finish runs until a whole run has had nothing to do with a task that yielded.
func (w *Worker) finish() {
	for giveUp := w.clock() + lastRunsLimit; w.now < giveUp; {
		hadYielded := len(w.yielded) > 0
		w.runDueBy(w.clock() + PromptSpacing)
		if !hadYielded && len(w.yielded) == 0 {
			return
		}
	}
}
