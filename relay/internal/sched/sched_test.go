package sched

import (
	"strings"
	"testing"
	"time"
)

// bench is a worker in virtual time, which notes what it does.
type bench struct {
	*Worker
	now    time.Duration
	events []string
	onRead func()
}

func newBench() *bench {
	b := &bench{now: time.Second, onRead: func() {}}
	b.Worker = NewWorker(func() time.Duration { return b.now }, b)
	return b
}

func (b *bench) Read() { b.onRead() }
func (b *bench) Send() { b.note("send") }

func (b *bench) note(event string) {
	if len(b.events) == 0 || event != "send" || b.events[len(b.events)-1] != event {
		b.events = append(b.events, event)
	}
}

func (b *bench) runOut() string {
	for b.Deadline() != Never {
		b.now = max(b.now, b.Deadline())
		b.Run()
	}
	return strings.Join(b.events, " ")
}

// chore has steps of a millisecond each to do.
type chore struct {
	Task
	bench *bench
	name  string
	steps int
}

func (b *bench) add(name string, steps int, due time.Duration) *chore {
	c := &chore{bench: b, name: name, steps: steps}
	c.Init(b.Worker, c)
	c.WakeBy(due)
	return c
}

func (c *chore) Pass(_ time.Duration, slice *Slice) time.Duration {
	c.bench.note(c.name)
	for ; c.steps > 0; c.steps-- {
		if !slice.Allows(Heavy) {
			return Yield
		}
		c.bench.now += time.Millisecond
	}
	return Never
}

func wantOrder(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestATaskThatYieldedGoesBehindOneThatBecameDue(t *testing.T) {
	b := newBench()
	b.add("heavy", 6, b.now)
	b.add("quiet", 0, b.now+3*time.Millisecond)
	wantOrder(t, b.runOut(), "heavy send heavy send quiet send heavy send")
}

func TestATaskThatTheReadWokeGoesFirst(t *testing.T) {
	b := newBench()
	b.add("heavy", 4, b.now)
	quiet := b.add("quiet", 0, Never)
	b.Run()
	b.onRead = func() {
		b.now += time.Microsecond
		quiet.WakeSoon(b.now)
		b.onRead = func() {}
	}
	wantOrder(t, b.runOut(), "heavy send quiet send heavy send")
}

func TestTasksThatYieldTakeTurns(t *testing.T) {
	b := newBench()
	b.add("a", 6, b.now-1)
	b.add("b", 6, b.now)
	wantOrder(t, b.runOut(), "a send b send a send b send a send b send")
}

func TestAWakeDuringAYieldIsNotLost(t *testing.T) {
	b := newBench()
	heavy := b.add("heavy", 4, b.now)
	b.Run()
	heavy.WakeBy(time.Minute)
	wantOrder(t, b.runOut(), "heavy send heavy send heavy send")
	if b.now != time.Minute {
		t.Errorf("the last pass was at %v", b.now)
	}
}

func TestRunningTimeStandsStillInPauses(t *testing.T) {
	const ms = time.Millisecond
	var pulse Pulse
	var pauses Pauses
	for _, beat := range []time.Duration{1000 * ms, 1250 * ms, 5250 * ms, 5500 * ms, 7500 * ms, 7750 * ms} {
		pauses = pulse.Beat(beat)
	}
	for at, want := range map[time.Duration]time.Duration{
		1100 * ms: 1100 * ms, 3000 * ms: 1250 * ms, 5300 * ms: 1300 * ms, 6000 * ms: 1500 * ms, 8000 * ms: 2000 * ms,
	} {
		if got := pauses.Running(at); got != want {
			t.Errorf("at %v the running time is %v, want %v", at, got, want)
		}
	}
	if got := pauses.Real(2000 * ms); got != 8000*ms {
		t.Errorf("2 s of running time come at %v", got)
	}

	for i := range 3 * maxPauses {
		pauses = pulse.Beat(time.Minute + time.Duration(i)*time.Second)
	}
	if len(pauses) != maxPauses || pauses.Running(time.Minute+maxPauses*2*time.Second) != 1750*ms {
		t.Errorf("%d pauses are kept, or their total is wrong", len(pauses))
	}
}
