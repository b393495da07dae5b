package engine

import (
	"testing"
	"time"

	"github.com/tickrelay/tickrelay/relay/internal/meter"
	"github.com/tickrelay/tickrelay/relay/internal/sched"
)

func TestAForwardedPacketThatDoesNotFitIsCounted(t *testing.T) {
	w := &worker{shared: &shared{Config: Config{Meter: meter.New(1 << 30)}}}
	w.Worker = sched.NewWorker(func() time.Duration { return 0 }, w)
	var old, next cell
	old.init(w, nil)
	next.init(w, nil)

	var mover, crowd Session
	for range fairInRing {
		old.push(arrival{session: &mover}, nil)
	}
	mover.home.Store(&next)
	for fitted := true; fitted; {
		fitted, _ = next.ring.Push(arrival{session: &crowd}, make([]byte, 1200), ringBytes)
	}
	old.ring.Drain(func(a *arrival, body []byte) bool {
		old.receive(a, body)
		return true
	})
	if drops := w.counters.Dropped(meter.RingFull); drops != fairInRing || mover.inRing.Load() != 0 {
		t.Errorf("%d drops were counted, and %d packets seem to wait", drops, mover.inRing.Load())
	}
}

func TestPingsThatAreNotAnsweredHaveACause(t *testing.T) {
	var p pings
	token := []byte{1, 2, 3, 4}
	got := [...]meter.Cause{p.add(0, token[:1]), p.add(0, token), p.add(0, token), p.add(0, token)}
	if want := [...]meter.Cause{meter.Malformed, meter.NotDropped, meter.NotDropped, meter.Stale}; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
