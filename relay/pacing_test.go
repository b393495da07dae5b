package relay

import (
	"slices"
	"testing"
	"time"

	"github.com/tickrelay/tickrelay/codec"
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
