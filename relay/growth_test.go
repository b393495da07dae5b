package relay

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/player"
)

// watchMeter returns the most that the meter shows from now on.
func (w *world) watchMeter() (peak *int) {
	peak = new(int)
	w.every(time.Millisecond, func() { *peak = max(*peak, w.server.buffered.Used()) })
	return peak
}

func wantNobodyClosed(t *testing.T, clients []*virtualClient) {
	t.Helper()
	for _, c := range clients {
		if c.Err() != nil {
			t.Fatalf("%s was closed: %v", c.name, c.Err())
		}
	}
}

func TestEveryoneWritingEveryKeyStaysWithinTheLimit(t *testing.T) {
	const limit, members, keys = 4 << 20, 24, 512
	w := newWorld(t, 1, Config{MaxBuffered: limit})
	m := w.members("room", members, goodLink)
	peak, got := w.watchMeter(), 0
	for _, c := range m {
		c.onEvent = func(*player.Event) { got++ }
		c.fillState(keys, make([]byte, 8), nil)
	}
	w.await("every value", 20*time.Second, func() bool { return got == members*(members-1)*keys })
	if wantNobodyClosed(t, m); *peak > limit {
		t.Errorf("the meter reached %d", *peak)
	}
}

func TestStormOfJoinsStaysWithinTheLimit(t *testing.T) {
	const limit, members = 2 << 20, 100
	w := newWorld(t, 1, Config{MaxBuffered: limit})
	peak, synced := w.watchMeter(), 0
	for range members {
		c := w.connect(goodLink, player.Config{})
		c.onEvent = func(e *player.Event) {
			if e.Type == player.Synced {
				synced++
			}
		}
		c.ask(&codec.Control{Op: codec.OpJoin, Room: "room", Properties: codec.Properties{"skin": strings.Repeat("x", 1500)}})
	}
	w.await("everyone to sync", 20*time.Second, func() bool { return synced == members })
	if wantNobodyClosed(t, w.clients); *peak > limit {
		t.Errorf("the meter reached %d", *peak)
	}
}

func TestUploadsBeyondTheLimitWaitAndAllArrive(t *testing.T) {
	const limit, senders, size = 4 << 20, 20, 700 << 10
	w := newWorld(t, 1, Config{MaxBuffered: limit})
	arrived := 0
	for i := range senders {
		pair := w.members(fmt.Sprint(i), 2, goodLink)
		pair[1].onEvent = func(e *player.Event) {
			if len(e.Data) == size {
				arrived++
			}
		}
	}
	peak := w.watchMeter()
	for i := range senders {
		w.clients[2*i].send(codec.Message{Data: make([]byte, size), Mode: codec.Ordered})
	}
	w.await("every message", 3*time.Minute, func() bool { return arrived == senders })
	wantNobodyClosed(t, w.clients)
	if refused := w.server.Stats().Drops["out_of_memory"]; *peak > limit+2*size || refused == 0 {
		t.Errorf("the meter reached %d, and %d packets were refused", *peak, refused)
	}
}

func TestCreditThatSendersHaveCannotPassAFullMeter(t *testing.T) {
	const limit = 2 << 20
	w := newWorld(t, 1, Config{MaxBuffered: limit})
	m := w.members("room", 25, goodLink)
	ignoreEvents(m...)
	m[0].stalled = true
	peak := w.watchMeter()
	for _, c := range m[1:] {
		for channel := range uint8(4) {
			c.pour(200, 1000, codec.Ordered, channel)
		}
	}
	w.await("the member who holds it all to be closed", 20*time.Second, func() bool { return m[0].Err() != nil })
	if *peak > 2*limit {
		t.Errorf("the meter reached %d", *peak)
	}
}

func TestPacketsThatAreNeverAcknowledgedAreCharged(t *testing.T) {
	w := newWorld(t, 1, Config{})
	client := w.shakeHands(elsewhere(1))
	w.inject(elsewhere(1), client.seal(0, controlFrame(1, codec.Control{Op: codec.OpConnect})))
	const pingFrame = "\x46\x01ping"
	w.every(2*time.Millisecond, func() { w.inject(elsewhere(1), client.seal(0x04, []byte(pingFrame))) })
	if w.run(10 * time.Second); w.server.buffered.Used() < 5000*24 {
		t.Errorf("the meter shows %d bytes", w.server.buffered.Used())
	}
}

func TestEveryRefusedWriteIsNamedToItsClient(t *testing.T) {
	w := newWorld(t, 1, Config{MaxRoomState: 1 << 10})
	c := w.members("room", 1, goodLink)[0]
	c.fillState(200, make([]byte, 16), nil)
	w.run(time.Second)
	if refused, told := w.server.Stats().Drops["state_refused"], len(c.eventsOf(player.Notice)); refused != 194 || told != 194 {
		t.Errorf("%d notices for %d refused writes", told, refused)
	}
}
