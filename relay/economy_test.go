package relay

import (
	"fmt"
	"net/netip"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/netsim"
	"github.com/tickrelay/tickrelay/internal/player"
	"github.com/tickrelay/tickrelay/internal/session"
	"github.com/tickrelay/tickrelay/relay/internal/transport"
)

var trafficKinds = []string{"unreliable", "sequenced", "reliable", "ordered", "state"}

// update sends 32 bytes that differ each time.
func (c *virtualClient) update(kind string, channel uint8, group codec.Group) {
	mode, err := codec.ParseMode(kind)
	switch {
	case err == nil:
		c.send(codec.Message{Data: c.world.stamped(32), Mode: mode, Channel: channel, To: codec.Target{Audience: codec.InGroup * codec.Audience(min(group, 1)), Group: group}})
	case group == 0:
		c.setState(0, c.world.stamped(32), nil)
	default:
		c.setState(0, c.world.stamped(32), &codec.StateOptions{Group: group})
	}
}

func TestLoneMessageOverhead(t *testing.T) {
	for _, kind := range trafficKinds {
		w := newWorld(t, 1, Config{})
		m := w.members("room", 2, netsim.Conditions{Delay: 40 * time.Millisecond})
		w.atSpreadPhases(tick60, m, func(c *virtualClient) { c.update(kind, 200, 0) })
		w.run(time.Second)
		sizes := map[bool][]int{}
		w.tap = func(_ *virtualClient, up bool, datagram []byte) bool {
			if datagram[0]&0x20 == 0 {
				t.Fatal("a packet without an acknowledgement")
			}
			sizes[up] = append(sizes[up], len(datagram)-32)
			return true
		}
		w.run(5 * time.Second)
		// One packet in 60 also has the keepalive.
		usual := func(sizes []int) int { return slices.Sorted(slices.Values(sizes))[len(sizes)*97/100] }
		up, down := usual(sizes[true]), usual(sizes[false])
		if t.Logf("%s: %d bytes up, %d down", kind, up, down); up > 40 || down > 32 {
			t.Error("want at most 40 and 32")
		}
	}
}

// egress returns the bytes that a second of a 128-member room costs at 20 Hz.
func egress(t *testing.T, kind string, groups int) (bytes, deliveries uint64) {
	w := newWorld(t, 1, Config{TickRate: 20})
	m := w.members("room", 128, goodLink)
	ignoreEvents(m...)
	groupOf := func(c *virtualClient) codec.Group { return codec.Group(min(groups, 1+int(c.id())%max(groups, 1))) }
	for _, c := range m {
		c.ask(&codec.Control{Op: codec.OpSubscribe, Groups: []codec.Group{groupOf(c)}})
	}
	w.atSpreadPhases(50*time.Millisecond, m, func(c *virtualClient) { c.update(kind, 0, groupOf(c)) })
	w.run(500 * time.Millisecond)
	before := w.server.Stats()
	w.run(time.Second)
	return w.server.Stats().BytesOut - before.BytesOut, w.server.Stats().Deliveries - before.Deliveries
}

func TestSnapshotOverheadAndInterestGroups(t *testing.T) {
	for _, kind := range []string{"unreliable", "ordered", "state"} {
		all, deliveries := egress(t, kind, 0)
		grouped, _ := egress(t, kind, 16)
		// A snapshot's first message has the 32 bytes of a lone one. Later datagrams' headers and padding count here.
		further := float64(all-128*20*64)/float64(deliveries-128*20) - 32
		t.Logf("%s: %.2f bytes for each further message; 16 groups cut egress %.1f times", kind, further, float64(all)/float64(grouped))
		if deliveries != 128*127*20 || further > 4 || all < 10*grouped {
			t.Errorf("want at most 4 bytes and at least 10 times, in %d deliveries", deliveries)
		}
	}
}

func TestUnchangedStateCostsOnlyKeepalives(t *testing.T) {
	for _, rewritten := range []bool{false, true} {
		w := newWorld(t, 1, Config{})
		m := w.members("room", 4, goodLink)
		write := func(c *virtualClient) { c.setState(0, make([]byte, 100), nil) }
		if write(m[0]); rewritten {
			w.every(tick60, func() { write(m[0]) })
		}
		w.run(2 * time.Second)
		packets, ticks := 0, w.server.Stats().Ticks
		w.tap = func(c *virtualClient, up bool, datagram []byte) bool {
			if !up && c != m[0] {
				if packets++; len(datagram) > 40 {
					t.Fatalf("a datagram of %d bytes", len(datagram))
				}
			}
			return true
		}
		if w.run(10 * time.Second); packets > 3*11 || w.server.Stats().Ticks != ticks {
			t.Errorf("three members got %d packets in 10 s, and the room ticked %d times", packets, w.server.Stats().Ticks-ticks)
		}
	}
}

func TestEmptyRoomCostsNoWakeUp(t *testing.T) {
	w := newWorld(t, 1, Config{})
	c := w.connect(goodLink, player.Config{})
	if _, err := w.server.CreateRoom(RoomSpec{Name: "room"}); err != nil {
		t.Fatal(err)
	}
	c.must(&codec.Control{Op: codec.OpJoin, Room: "room"})
	c.Close(w.now, time.Second)
	c.service()
	w.run(10 * time.Second)
	for _, worker := range w.workers {
		if at := worker.Deadline(); at != session.Never {
			t.Errorf("a worker will wake at %v", at)
		}
	}
}

func TestOverrunSkipsTicksAndKeepsTheirTimes(t *testing.T) {
	var w *world
	var ticks []uint64
	var late time.Duration
	w = newWorld(t, 1, Config{Hooks: Hooks{OnTick: func(r *Room, tick uint64) {
		late, ticks = w.now-r.start()-time.Duration(tick)*time.Second/60, append(ticks, tick)
		if tick == 30 {
			w.now += 5*tick60 + time.Millisecond
		}
	}}})
	if _, err := w.server.CreateRoom(RoomSpec{}); err != nil {
		t.Fatal(err)
	}
	w.run(time.Second)
	if skipped := w.server.Stats().SkippedTicks; !slices.Equal(ticks[29:32], []uint64{30, 35, 36}) || skipped != 4 || late > time.Microsecond {
		t.Errorf("ticks %v, %d counted as skipped, and the last was %v late", ticks, skipped, late)
	}
}

// bench drives a relay with no network between it and its clients, so that its own work can be measured.
type bench struct {
	*world
	clients       []*virtualClient
	kind          string
	inbound, sent []transport.Datagram
	arena         []byte
	period        time.Duration
}

func (b *bench) keep(list *[]transport.Datagram, address netip.AddrPort, datagram []byte) {
	at := len(b.arena)
	b.arena = append(b.arena, datagram...)
	*list = append(*list, transport.Datagram{Path: transport.Path{Remote: address}, Data: b.arena[at:]})
}

func newBench(t testing.TB, kind string, rooms, size, rate int) *bench {
	b := &bench{world: newWorld(t, 1, Config{TickRate: rate, Workers: 1}), kind: kind, period: time.Second/time.Duration(rate) + 1}
	for i := range rooms {
		b.clients = append(b.clients, b.members(fmt.Sprint(i), size, netsim.Conditions{})...)
	}
	ignoreEvents(b.clients...)
	b.arena, b.inbound, b.sent = make([]byte, 0, 8<<20), make([]transport.Datagram, 0, 8192), make([]transport.Datagram, 0, 8192)
	b.tap = func(c *virtualClient, up bool, datagram []byte) bool {
		if up {
			b.keep(&b.inbound, c.address, datagram)
		} else {
			b.keep(&b.sent, c.address, datagram)
		}
		return false
	}
	for range 2 * rate {
		b.clientsAct()
		b.relayActs()
	}
	return b
}

func (b *bench) clientsAct() {
	for _, d := range b.sent {
		b.byAddr[d.Path.Remote].receive(d.Path.Remote, d.Data)
	}
	b.arena, b.inbound, b.sent, b.agenda = b.arena[:0], b.inbound[:0], b.sent[:0], b.agenda[:0]
	for _, c := range b.clients {
		c.update(b.kind, 0, 0)
	}
}

// relayActs is one tick of every room: from the datagrams that came to the datagrams that go.
func (b *bench) relayActs() {
	b.server.ingress.Datagrams(b.inbound)
	b.now += b.period
	b.workers[0].Run()
}

func TestSteadyTickAllocatesNothing(t *testing.T) {
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("under the race detector, sync.Pool drops items on purpose")
	}
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // a collection empties the pools
	for _, kind := range trafficKinds {
		b := newBench(t, kind, 1, 48, 60)
		deliveries := b.server.Stats().Deliveries
		for range 120 {
			b.clientsAct()
			watched(b.relayActs)
		}
		if got := b.server.Stats().Deliveries - deliveries; got != 120*48*47 {
			t.Errorf("%s: %d deliveries", kind, got)
		}
	}
	var escapes *[64]byte
	watched(func() { escapes = new([64]byte) }) // shows that the watch works
	if sites := watchedAllocations(); len(sites) != 1 || escapes == nil {
		t.Errorf("want only the planted allocation, got:\n%s", strings.Join(sites, "\n"))
	}
}

// watched records each allocation. Counting them would also count those of other goroutines.
//
//go:noinline
func watched(work func()) {
	rate := runtime.MemProfileRate
	runtime.MemProfileRate = 1
	work()
	runtime.MemProfileRate = rate
}

var reportedAllocations = map[[32]uintptr]int64{}

// watchedAllocations returns the call stacks that have allocated under watched since the last call.
func watchedAllocations() (sites []string) {
	liveHeap() // the profile is two collections behind
	count, _ := runtime.MemProfile(nil, true)
	records := make([]runtime.MemProfileRecord, count+1024)
	count, _ = runtime.MemProfile(records, true)
	totals := map[[32]uintptr]int64{}
	for _, record := range records[:count] {
		totals[record.Stack0] += record.AllocObjects
	}
	for stack, total := range totals {
		site := ""
		for frames, more := runtime.CallersFrames((&runtime.MemProfileRecord{Stack0: stack}).Stack()), true; more; {
			var frame runtime.Frame
			frame, more = frames.Next()
			site += frame.Function + " "
		}
		if strings.Contains(site, "relay.watched ") && total > reportedAllocations[stack] {
			sites, reportedAllocations[stack] = append(sites, site), total
		}
	}
	return sites
}

// BenchmarkTick measures the relay without the kernel: opening, rings, routing, packing and sealing.
func BenchmarkTick(b *testing.B) {
	for _, c := range []struct {
		name, kind        string
		rooms, size, rate int
	}{{"arena", "unreliable", 1, 128, 60}, {"arena", "state", 1, 128, 60}, {"arena", "ordered", 1, 128, 60}, {"parties", "unreliable", 128, 8, 30}} {
		b.Run(c.name+"/"+c.kind, func(b *testing.B) {
			load := newBench(b, c.kind, c.rooms, c.size, c.rate)
			for b.Loop() {
				b.StopTimer()
				load.clientsAct()
				b.StartTimer()
				load.relayActs()
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*c.rooms*c.size*(c.size-1)), "ns/delivery")
		})
	}
}

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // which also empties the pools
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// relayHeap returns what only the relay keeps alive, and ends the world.
func (w *world) relayHeap() float64 {
	w.agenda = nil
	with := liveHeap()
	w.server, w.workers = nil, nil
	without := liveHeap()
	runtime.KeepAlive(w)
	return with - without
}

// BenchmarkIdleMemory measures the live heap of 10,000 sessions that have played and then gone quiet.
func BenchmarkIdleMemory(b *testing.B) {
	const count = 10_000
	for _, roomSize := range []int{0, 8, 100} {
		b.Run(fmt.Sprint("rooms-of-", roomSize), func(b *testing.B) {
			w := newWorld(b, 1, Config{})
			for i := range count {
				c := w.connect(netsim.Conditions{}, player.Config{})
				if ignoreEvents(c); roomSize > 0 {
					c.must(&codec.Control{Op: codec.OpJoin, Room: fmt.Sprint(i / roomSize)})
					c.update("ordered", 0, 0)
				}
				w.run(time.Millisecond)
			}
			if w.run(10 * time.Second); w.server.Stats().Sessions != count {
				b.Fatalf("%d sessions", w.server.Stats().Sessions)
			}
			b.ReportMetric(w.relayHeap()/count, "B/session")
		})
	}
	b.Run("empty-rooms", func(b *testing.B) {
		w := newWorld(b, 1, Config{})
		for range count {
			if _, err := w.server.CreateRoom(RoomSpec{}); err != nil {
				b.Fatal(err)
			}
		}
		w.run(time.Second)
		b.ReportMetric(w.relayHeap()/count, "B/room")
	})
}
