package relay

import (
	"testing"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/netsim"
)

func TestRoundTripsOfAQuietRoomAreCurrentWhileItIsWatched(t *testing.T) {
	w := newWorld(t, 1, Config{})
	native := w.members("r", 1, netsim.Conditions{Delay: 5 * time.Millisecond})[0]
	browser := w.browsers(1)[0]
	w.run(2 * time.Second)
	room := w.server.Room("", "r")
	writes := browser.pipe.writes
	w.run(5 * time.Second)
	if browser.pipe.writes != writes {
		t.Errorf("a room that nobody watches sent %d frames", browser.pipe.writes-writes)
	}

	defer w.every(time.Second, room.inner.MeasureIfQuiet)()
	for _, delay := range []time.Duration{150 * time.Millisecond, 20 * time.Millisecond} {
		native.setLink(netsim.Conditions{Delay: delay})
		browser.delay = delay
		w.run(3 * time.Second)
		for _, member := range room.Members() {
			if got := member.Session.Stats().RTT; (got - 2*delay).Abs() > 10*time.Millisecond {
				t.Errorf("member %d has a round trip of %v, want %v", member.ID, got, 2*delay)
			}
		}
	}
	if len(room.Members()) != 2 {
		t.Errorf("the room has %d members", len(room.Members()))
	}
}

func TestWatchingABrowserThatWithholdsItsAcksHoldsNothingBack(t *testing.T) {
	w := newWorld(t, 1, Config{})
	sender := w.members("r", 1, netsim.Conditions{})[0]
	hidden := w.browsers(1)[0]
	room := w.server.Room("", "r")
	hidden.deaf = true
	room.inner.MeasureIfQuiet()
	w.run(10 * time.Second)
	sender.send(codec.Message{Mode: codec.Ordered, Data: []byte("hello")})
	w.await("the message", time.Second, func() bool { return len(hidden.messages) == 1 })
}
