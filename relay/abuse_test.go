package relay

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"runtime"
	"testing"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/netsim"
	"github.com/tickrelay/tickrelay/internal/player"
	"github.com/tickrelay/tickrelay/internal/session"
)

func narrowLink(bytesPerSecond int) netsim.Conditions {
	return netsim.Conditions{Delay: goodLink.Delay, Bandwidth: bytesPerSecond}
}

// fillState queues a value for each of the client's first keys.
func (c *virtualClient) fillState(keys uint32, data []byte, options *codec.StateOptions) {
	c.world.t.Helper()
	for key := range keys {
		if err := c.SetState(codec.StateID{Origin: c.id(), Key: key}, data, options); err != nil {
			c.world.t.Fatal(err)
		}
	}
	c.flush()
}

// shakeHands sends one hello from each address, and returns the keys of the last welcome.
func (w *world) shakeHands(from ...netip.AddrPort) *forger {
	initiator, _ := session.NewInitiator(w.entropy, 0)
	var f forger
	w.tap = func(_ *virtualClient, _ bool, datagram []byte) bool {
		if keys, _, ok := initiator.Welcome(datagram); ok {
			f = forger{key: keys.Send, header: binary.LittleEndian.AppendUint64(nil, keys.ID)}
		}
		return true
	}
	for _, address := range from {
		w.inject(address, initiator.Hello())
	}
	w.tap = nil
	return &f
}

func TestSaturatedLinkStillHearsOfALeave(t *testing.T) {
	w := newWorld(t, 1, Config{})
	m := w.members("room", 3, goodLink)
	ignoreEvents(m...)
	m[1].setLink(narrowLink(30_000))
	w.every(tick60, func() {
		m[0].send(codec.Message{Data: make([]byte, 1000)})
		m[0].fillState(20, w.stamped(100), nil)
	})
	w.run(5 * time.Second)
	m[2].must(&codec.Control{Op: codec.OpLeave})
	w.await("the news", time.Second, func() bool { return len(m[1].Room().Members) == 2 })
}

func TestOneMemberCannotHaveAnotherClosed(t *testing.T) {
	for name, flood := range map[string]func(c *virtualClient, round int){
		"over many channels": func(c *virtualClient, round int) {
			for i := range 90 {
				_ = c.Send(&codec.Message{Data: make([]byte, 900), Mode: codec.Ordered, Channel: uint8(round*90 + i)}) // its queue may be full
			}
		},
		"with properties": func(c *virtualClient, round int) {
			c.ask(&codec.Control{Op: codec.OpSetRoom, Properties: codec.Properties{"a": fmt.Sprintf("%06000d", round)}})
		},
		"with last values of state": func(c *virtualClient, round int) {
			if round%20 == 0 && c.Send(&codec.Message{}) == nil {
				c.fillState(500, make([]byte, 1000), nil)
				c.ask(&codec.Control{Op: codec.OpJoin, Room: "room"})
			}
		},
	} {
		w := newWorld(t, 1, Config{})
		m := w.members("room", 2, goodLink)
		ignoreEvents(m...)
		m[1].setLink(narrowLink(40_000))
		for round := range 1500 {
			flood(m[0], round)
			m[0].flush()
			w.run(100 * time.Millisecond)
		}
		if m[1].Err() != nil {
			t.Errorf("%s: %v", name, m[1].Err())
		}
	}
}

func TestStateCannotTakeTheRelaysMemory(t *testing.T) {
	w := newWorld(t, 1, Config{MaxBuffered: 1 << 20})
	hog := w.members("hog", 1, goodLink)[0]
	hog.fillState(1024, make([]byte, 1024), nil)
	w.run(5 * time.Second)
	m := w.members("honest", 2, goodLink)
	m[0].setState(0, []byte("here"), nil)
	received := m[1].expectInOrder()
	m[0].pour(2000, 100, codec.Ordered, 0)
	if w.run(5 * time.Second); *received != 2000 || len(m[0].eventsOf(player.Notice)) > 0 || hog.eventsOf(player.Notice)[0].Control.Reason != codec.OutOfMemory {
		t.Errorf("%d of 2000 arrived, and the honest writer was told %v", *received, m[0].eventsOf(player.Notice))
	}
}

func TestRelayRecoversFromRunningOutOfMemory(t *testing.T) {
	w := newWorld(t, 1, Config{MaxBuffered: 4 << 20})
	if _, err := w.server.CreateRoom(RoomSpec{Name: "room"}); err != nil {
		t.Fatal(err)
	}
	m := w.members("room", 25, goodLink)
	ignoreEvents(m...)
	m[0].setLink(narrowLink(100_000))
	for _, c := range m[1:] {
		for range 60 {
			c.send(codec.Message{Data: make([]byte, 4000), Mode: codec.Ordered, To: codec.Target{Audience: codec.Host}})
		}
	}
	w.await("memory to run out", 5*time.Second, func() bool { return w.server.Stats().Buffered > 4<<20 })
	w.await("memory to drain", 2*time.Minute, func() bool { return w.server.buffered.Used() == 0 })
	w.members("room", 1, goodLink)
}

func TestHelloRepeatedElsewhereAimsNothingAtItsFirstAddress(t *testing.T) {
	w := newWorld(t, 1, Config{})
	w.members("room", 1, goodLink)[0].fillState(100, make([]byte, 1000), nil)
	victim, own := elsewhere(1), elsewhere(2)
	hostile := w.shakeHands(victim, own)
	w.inject(own, hostile.seal(0, controlFrame(1, codec.Control{Op: codec.OpConnect, ID: 1})))
	w.inject(own, hostile.seal(0, controlFrame(2, codec.Control{Op: codec.OpJoin, ID: 2, Room: "room"})))
	w.run(time.Second)
	if got := w.server.Room("", "room").Members()[1].Session.Addr(); got != own {
		t.Errorf("the room's traffic goes to %v", got)
	}
}

func TestTinyFragmentsOfLargeEntriesAllocateLittle(t *testing.T) {
	w := newWorld(t, 1, Config{})
	hostile := w.shakeHands(elsewhere(1))
	var fragments []byte
	for id := range byte(127) {
		fragment := append(binary.AppendUvarint([]byte{id}, 18_000), 0, 'x')
		fragments = append(append(fragments, 0x0b, byte(len(fragment)), 0), fragment...)
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for range 500 {
		w.inject(elsewhere(1), hostile.seal(0, fragments))
		w.run(time.Millisecond)
	}
	if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 32<<20 {
		t.Errorf("half a megabyte made the relay allocate %d bytes", after.TotalAlloc-before.TotalAlloc)
	}
	w.inject(elsewhere(1), hostile.seal(0, append(binary.AppendUvarint([]byte{0xcb, 1, 0, 1}, 2<<20), 0, 'x')))
	if w.run(2 * time.Second); w.server.Stats().Sessions != 1 || w.server.Stats().Buffered > 1<<10 {
		t.Errorf("one reliable byte holds %d", w.server.Stats().Buffered)
	}
}

func TestInheritedEntriesTakeNoneOfTheHostsOwn(t *testing.T) {
	w := newWorld(t, 1, Config{})
	m := w.members("room", 3, goodLink)
	m[1].fillState(1024, []byte{1}, &codec.StateOptions{Keep: true})
	m[1].must(&codec.Control{Op: codec.OpLeave})
	m[0].setState(0, []byte("own"), nil)
	if w.run(time.Second); len(m[2].view()) != 1025 {
		t.Errorf("%d entries, and the host was told %v", len(m[2].view()), m[0].eventsOf(player.Notice))
	}
}

func TestChangesOfOptionsCountAgainstTheQuota(t *testing.T) {
	const rate = 64 << 10
	w := newWorld(t, 1, Config{FanOutRate: rate})
	m := w.members("room", 9, goodLink)
	ignoreEvents(m...)
	claimable := false
	w.every(20*time.Millisecond, func() {
		claimable = !claimable
		m[0].fillState(10, w.stamped(1000), &codec.StateOptions{Claimable: claimable})
	})
	w.run(3 * time.Second)
	before := w.server.Stats().BytesOut
	if w.run(3 * time.Second); (w.server.Stats().BytesOut-before)/3 > rate*5/4 {
		t.Errorf("%d bytes a second", (w.server.Stats().BytesOut-before)/3)
	}
}

func TestLongFiltersAreRefused(t *testing.T) {
	w := newWorld(t, 1, Config{})
	c, filter := w.connect(goodLink, player.Config{}), codec.Properties{}
	for i := range 17 {
		filter[fmt.Sprint(i)] = ""
	}
	c.mustBeRefused(&codec.Control{Op: codec.OpList, Filter: filter}, codec.PropertyLimit)
	c.mustBeRefused(&codec.Control{Op: codec.OpJoin, How: codec.QuickMatch, Filter: filter}, codec.PropertyLimit)
}

func TestClosingDeliversWhatAQuotaHeldBack(t *testing.T) {
	for name, end := range map[string]func(*Server){
		"the room":  func(s *Server) { s.Room("", "room").Close("") },
		"the relay": func(s *Server) { s.closeSessions(shutdownLinger) },
	} {
		w := newWorld(t, 1, Config{MessageRate: 100})
		m := w.members("room", 2, goodLink)
		m[0].pour(500, 8, codec.Ordered, 0)
		w.run(300 * time.Millisecond)
		early := len(m[1].texts())
		end(w.server)
		if w.run(2 * time.Second); early == 500 || len(m[1].texts()) != 500 {
			t.Errorf("%s: %d before, and %d of 500 after", name, early, len(m[1].texts()))
		}
	}
}
