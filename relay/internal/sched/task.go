// Package sched runs tasks on workers, at their deadlines and in slices of time, and notices when the
// workers fall behind or the whole process was paused. It knows nothing of rooms.
//
// Times are durations since any fixed origin, from a clock that the caller supplies.
package sched

import (
	"math"
	"sync/atomic"
	"time"
)

const (
	// Never is the deadline of a task that has nothing to do.
	Never = time.Duration(math.MaxInt64)
	// Yield is the deadline of a task that has more to do, once the others have had their turn.
	Yield = time.Duration(-1)
	// PromptSpacing bounds the passes that [Task.WakeSoon] can cause.
	PromptSpacing = time.Millisecond
)

// Job is what a task does.
type Job interface {
	// Pass does what is due, as far as the slice allows, and returns when to come back.
	Pass(now time.Duration, slice *Slice) (next time.Duration)
}

// Task is a job's place on one worker. Any goroutine may wake it.
type Task struct {
	worker   *Worker
	job      Job
	due      atomic.Int64 // written under the worker's lock
	lastPass atomic.Int64

	// These belong to the worker's lock.
	heapIndex int  // -1 outside the heap
	yielded   bool // then it is outside the heap, and its deadline waits until it has finished

	// These belong to the worker.
	ready  time.Duration // since when it could have run
	waited time.Duration // for other tasks, since lateness last counted it
}

// Init binds the task to its worker, for good.
func (t *Task) Init(worker *Worker, job Job) {
	t.worker, t.job, t.heapIndex = worker, job, -1
	t.due.Store(int64(Never))
}

// WakeBy makes sure that the task has a pass no later than at.
func (t *Task) WakeBy(at time.Duration) {
	if at < t.deadline() {
		t.worker.bringForward(t, at)
	}
}

// WakeSoon asks for a pass now, or if one has only just begun, shortly.
func (t *Task) WakeSoon(now time.Duration) {
	t.WakeBy(max(now, time.Duration(t.lastPass.Load())+PromptSpacing))
}

func (t *Task) deadline() time.Duration { return time.Duration(t.due.Load()) }

// taskHeap has the earliest deadline first.
type taskHeap []*Task

func (h taskHeap) Len() int           { return len(h) }
func (h taskHeap) Less(i, j int) bool { return h[i].deadline() < h[j].deadline() }

func (h taskHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].heapIndex, h[j].heapIndex = i, j
}

func (h *taskHeap) Push(task any) {
	t := task.(*Task)
	t.heapIndex = len(*h)
	*h = append(*h, t)
}

func (h *taskHeap) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	t.heapIndex = -1
	(*h)[last] = nil
	*h = (*h)[:last]
	return t
}
