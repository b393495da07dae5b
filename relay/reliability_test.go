package relay

import (
	"errors"
	"testing"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/netsim"
	"github.com/tickrelay/tickrelay/internal/player"
)

func TestReliableMessagesSurviveWrappingNumbers(t *testing.T) {
	w := newWorld(t, 1, Config{TickRate: 240})
	m := w.members("room", 2, goodLink)
	received, sent := m[1].expectInOrder(), 0
	sendNext := func() {
		m[0].send(codec.Message{Data: numbered(sent, 8), Mode: codec.Ordered, Urgent: true})
		sent++
	}
	sendNext()
	for range 70_000 {
		m[0].send(codec.Message{Urgent: true})
		w.run(2 * time.Millisecond)
	}
	sendNext()
	w.run(time.Second)
	if stats := w.server.Stats(); *received != 2 || stats.PacketsOut < 1<<16 {
		t.Fatalf("%d of 2 arrived, around %d packets", *received, stats.PacketsOut)
	}
	for _, c := range m {
		c.setLink(netsim.Conditions{Delay: goodLink.Delay, Loss: 0.05})
	}
	for sent < 200_002 {
		sendNext()
		sendNext()
		w.run(2 * time.Millisecond)
	}
	w.await("every message", 5*time.Second, func() bool { return *received == sent })
}

func TestBudgetGrowsSoonAfterHeavyLossEnds(t *testing.T) {
	for seed := range uint64(8) {
		w := newWorld(t, seed, Config{})
		m := w.members("room", 2, goodLink)
		received := m[1].expectInOrder()
		m[1].down.Set(netsim.Conditions{Delay: goodLink.Delay, Loss: 0.7})
		m[0].pour(1000, 1000, codec.Ordered, 0)
		w.await("the budget to be cut", time.Minute, func() bool { return m[1].atRelay().conn().Rate() < 10_000 })
		m[1].down.Set(goodLink)
		w.await("1 MB over the mended link", 3*time.Second, func() bool { return *received == 1000 })
	}
}

func TestQuietSenderRecoversFromABlackout(t *testing.T) {
	for dark := range 2 {
		w := newWorld(t, 1, Config{})
		link := netsim.Conditions{Delay: 40 * time.Millisecond}
		m := w.members("room", 2, link)
		received, sent := m[1].expectInOrder(), 0
		stop := w.every(5*time.Millisecond, func() {
			m[0].send(codec.Message{Data: numbered(sent, 100), Mode: codec.Ordered})
			sent++
		})
		w.run(time.Second)
		m[dark].setLink(netsim.Conditions{Loss: 1})
		w.run(3 * time.Second)
		stop()
		w.run(time.Second)
		m[dark].setLink(link)
		w.await("every message", 2*time.Second, func() bool { return *received == sent })
	}
}

func TestBurstToASilentClientIsAcknowledgedWithoutResends(t *testing.T) {
	w := newWorld(t, 1, Config{})
	c := w.members("room", 1, goodLink)[0]
	received := c.expectInOrder()
	for i := range 500 {
		if err := w.server.Room("", "room").Send(codec.Message{Data: numbered(i, 1000), Mode: codec.Ordered}); err != nil {
			t.Fatal(err)
		}
	}
	w.run(3 * time.Second)
	if stats := c.atRelay().Stats(); *received != 500 || stats.Backlog != 0 || stats.Resends >= 5 {
		t.Errorf("%d arrived, %d bytes are unacknowledged, and %d were resent", *received, stats.Backlog, stats.Resends)
	}
}

func TestBulkTransferFillsANarrowLinkWithoutWaste(t *testing.T) {
	for narrow := range 2 {
		w := newWorld(t, 1, Config{})
		m := w.members("room", 2, goodLink)
		m[narrow].setLink(netsim.Conditions{Delay: 100 * time.Millisecond, Bandwidth: 125_000, Buffer: 50 * 1228})
		w.run(3 * time.Second)
		received, onWire, began := m[1].expectInOrder(), 0, w.now
		w.tap = func(c *virtualClient, up bool, datagram []byte) bool {
			if c == m[narrow] && up == (narrow == 0) {
				onWire += len(datagram) + 28
			}
			return true
		}
		m[0].pour(20, 100_000, codec.Ordered, 0)
		w.await("2 MB", 30*time.Second, func() bool { return *received == 20 })
		if t.Logf("took %v, with %.2f times the payload on the wire", w.now-began, float64(onWire)/2e6); onWire > 2_600_000 {
			t.Error("want under 1.3 times")
		}
	}
}

func TestBulkTransferIsNotThrottledByJitterAndLoss(t *testing.T) {
	w := newWorld(t, 1, Config{})
	m := w.members("room", 2, terribleLink)
	received, began := m[1].expectInOrder(), w.now
	m[0].pour(100, 100_000, codec.Ordered, 0)
	w.await("10 MB", time.Minute, func() bool { return *received == 100 })
	t.Logf("took %v", w.now-began)
}

func TestEachSendFailsOrArrivesExactlyOnce(t *testing.T) {
	w := newWorld(t, 1, Config{})
	m := w.members("room", 2, netsim.Conditions{Delay: 150 * time.Millisecond})
	accepted, arrived := map[int]int{}, map[int]int{}
	m[1].onEvent = func(e *player.Event) { arrived[numberOf(e.Data)]++ }
	for i := range 10_000 {
		if err := m[0].Send(&codec.Message{Data: numbered(i, 500), Mode: codec.Reliable}); err == nil {
			accepted[i] = 1
		} else if !errors.Is(err, codec.QueueFull) {
			t.Fatal(err)
		}
	}
	m[0].flush()
	w.run(time.Minute)
	for i := range 10_000 {
		if arrived[i] != accepted[i] {
			t.Fatalf("message %d: accepted %d times, arrived %d times", i, accepted[i], arrived[i])
		}
	}
	if len(accepted) == 10_000 || len(accepted) < 5000 {
		t.Errorf("a queue of 4 MiB accepted %d", len(accepted))
	}
}

func TestIncompleteFragmentsAreBoundedAndForgotten(t *testing.T) {
	const count = 10_000
	w := newWorld(t, 1, Config{})
	m := w.members("room", 2, goodLink)
	received, packets, peak := 0, [2]int{}, 0
	m[1].onEvent = func(*player.Event) { received++ }
	// A message is 15 datagrams, so every other one loses a fragment, on the way up and on the way down.
	w.tap = func(_ *virtualClient, up bool, datagram []byte) bool {
		count := &packets[0]
		if up {
			count = &packets[1]
		}
		if len(datagram) < 200 {
			return true
		}
		*count++
		return *count%30 != 0
	}
	sender, sent := m[0].atRelay(), 0
	held := func() int { return max(sender.conn().Held(), m[1].Stats(w.now).Reassembly) }
	for sent < count {
		if m[0].Send(&codec.Message{Data: make([]byte, 16<<10)}) == nil {
			sent++
		}
		m[0].flush()
		w.run(20 * time.Millisecond)
		peak = max(peak, held())
	}
	w.run(2 * time.Second)
	if peak > 256<<10 || peak < 64<<10 || held() != 0 || received < count/8 || received > count/2 {
		t.Errorf("held at most %d bytes, and %d in the end; %d arrived", peak, held(), received)
	}
}
