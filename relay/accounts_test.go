package relay

import (
	"context"
	"testing"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/player"
)

func TestReassemblyIsChargedAsItGrows(t *testing.T) {
	w := newWorld(t, 1, Config{})
	m := w.members("room", 2, goodLink)
	conn, peak := m[0].atRelay().conn(), 0
	m[0].send(codec.Message{Data: make([]byte, 1<<20), Mode: codec.Ordered})
	w.await("the message", 20*time.Second, func() bool {
		if used := w.server.buffered.Used(); used < conn.Held() {
			t.Fatalf("the session holds %d bytes, and the meter shows %d", conn.Held(), used)
		}
		peak = max(peak, conn.Held())
		return len(m[1].texts()) == 1
	})
	w.run(time.Second)
	wantSame(t, "much was held", peak > 512<<10, true)
	wantSame(t, "bytes in the end", w.server.buffered.Used(), 0)
}

func TestRequestsThatWaitForAHookAreCharged(t *testing.T) {
	w := newWorld(t, 1, Config{Hooks: Hooks{OnConnect: func(context.Context, *ConnectRequest) error { return nil }}})
	w.hookTime = time.Second
	client := w.shakeHands(elsewhere(1))
	w.inject(elsewhere(1), client.seal(0, controlFrame(1, codec.Control{Op: codec.OpConnect})))
	for unit := range uint16(10) {
		w.inject(elsewhere(1), client.seal(0, controlFrame(2+unit, codec.Control{Op: codec.OpLeave, Data: make([]byte, 1000)})))
	}
	w.run(100 * time.Millisecond)
	if used := w.server.buffered.Used(); used < 10_000 {
		t.Errorf("the meter shows %d bytes", used)
	}
	w.run(time.Second)
	const largestReply = 4 << 10 // its run comes from a pool, with whatever index it last grew
	if used := w.server.buffered.Used(); used > largestReply {
		t.Errorf("once they are served the meter shows %d bytes, more than the reply to the connect", used)
	}
	w.run(w.config.SeatTimeout)
	wantSame(t, "bytes once the session has ended", w.server.buffered.Used(), 0)
}

func TestRingsAreChargedAndShrinkWhenMemoryIsShort(t *testing.T) {
	const packets = 100
	w := newWorld(t, 1, Config{})
	client := w.shakeHands(elsewhere(1))
	burst := func() {
		for range packets {
			w.inject(elsewhere(1), client.seal(0, append([]byte{0x43, 0}, make([]byte, 1000)...)))
		}
	}
	burst()
	wantSame(t, "the ring is charged", w.server.buffered.Used() >= packets*1000, true)
	w.run(100 * time.Millisecond)
	wantSame(t, "bytes after the drain", w.server.buffered.Used(), 0)

	w.server.buffered.Charge(w.config.MaxBuffered)
	burst()
	wantSame(t, "drops", w.server.Stats().Drops["ring_full"], packets-16)
}

func TestAListingIsRefusedWhileMemoryIsShort(t *testing.T) {
	w := newWorld(t, 1, Config{})
	c := w.guest()
	c.must(&codec.Control{Op: codec.OpList})
	w.server.buffered.Charge(w.config.MaxBuffered)
	c.mustBeRefused(&codec.Control{Op: codec.OpList}, codec.TryAgain)
}

func TestWhatACallerPassesIsCopied(t *testing.T) {
	allowed := []string{"x"}
	var shown string
	w := newWorld(t, 1, Config{Hooks: Hooks{OnConnect: func(_ context.Context, request *ConnectRequest) error {
		request.Rooms, shown = allowed, string(request.Ticket)
		return nil
	}}})
	c := w.connect(goodLink, player.Config{})
	w.await("the connection", time.Second, c.Connected)
	allowed[0] = "y"
	c.mustBeRefused(joinNamed("y"), codec.Unauthorized)

	ticket := []byte("first")
	wantNoError(t, c.atRelay().Redirect(Redirect{Address: "192.0.2.1:7777", Ticket: ticket}))
	copy(ticket, "later")
	w.await("the ticket", 2*time.Second, func() bool { return shown != "" })
	wantSame(t, "the ticket", shown, "first")
}
