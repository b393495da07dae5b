package relay

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/netsim"
	"github.com/tickrelay/tickrelay/internal/player"
)

func TestLargeBroadcastLeavesTheRelayAtAnEvenPace(t *testing.T) {
	const window, limit = 250 * time.Millisecond, 10 << 20 // 32 MiB a second, with headers and one burst
	w := newWorld(t, 1, Config{})
	m := w.members("room", 64, goodLink)
	sent := 0
	w.tap = func(_ *virtualClient, up bool, datagram []byte) bool {
		if !up {
			sent += len(datagram)
		}
		return true
	}
	m[0].send(codec.Message{Data: make([]byte, 1<<20), Mode: codec.Ordered})
	for range 5 * time.Second / window {
		sent = 0
		if w.run(window); sent > limit {
			t.Fatalf("the relay sent %d bytes in %v", sent, window)
		}
	}
	if slices.ContainsFunc(m[1:], func(c *virtualClient) bool { return len(c.texts()) != 1 }) {
		t.Error("a member does not have the message after 5 s")
	}
}

// A shared link or a busy host lengthens the round trip for a while. Bulk data yields to that, and state need not.
func TestStateKeepsItsRateWhileALargeMessageYieldsToOthersTraffic(t *testing.T) {
	const tick, base, bandwidth = time.Second / 20, 40 * time.Millisecond, 500_000
	for _, swell := range []time.Duration{15 * time.Millisecond, 30 * time.Millisecond, 45 * time.Millisecond} {
		w := newWorld(t, 1, Config{TickRate: 20})
		m := w.members("room", 16, netsim.Conditions{Delay: base})
		ignoreEvents(m...)
		m[1].down.Set(netsim.Conditions{Delay: base, Bandwidth: bandwidth})
		received, arrived := 0, false
		m[1].onEvent = func(e *player.Event) {
			arrived = arrived || e.Type == player.Message
			received++
		}
		w.atSpreadPhases(tick, m, func(c *virtualClient) { c.setState(0, w.stamped(300), nil) })
		w.run(3 * time.Second)
		m[0].send(codec.Message{Data: make([]byte, 1<<20), Mode: codec.Ordered, Channel: 1})
		w.await("the relay to have it", 5*time.Second, func() bool { return m[1].atRelay().Stats().Backlog > 0 })
		began := w.now
		w.every(10*time.Millisecond, func() {
			wave := (1 - math.Cos(3*(w.now-began).Seconds())) / 2
			m[1].down.Set(netsim.Conditions{Delay: base + time.Duration(wave*float64(swell)), Bandwidth: bandwidth})
		})
		received = 0
		w.await("the message", 20*time.Second, func() bool { return arrived })
		share := float64(received) / float64(15*(w.now-began)/tick)
		if t.Logf("%v more: %.0f%% of the state arrived, and the message took %v", swell, 100*share, w.now-began); share < 0.95 {
			t.Error("want at least 95%")
		}
	}
}
