package steer

import (
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/tickrelay/tickrelay/internal/session"
)

func TestFirstByteAndLengthChooseTheKindOfSocket(t *testing.T) {
	t.Run("classic", func(t *testing.T) {
		forEachGroup(t, func(t *testing.T, g *group) {
			g.attach(Options{Classic: true})
			checkSideRule(t, g)
		})
	})
	t.Run("exact", func(t *testing.T) {
		forEachGroup(t, func(t *testing.T, g *group) {
			g.attachExact(roomy).Assign(1, g.lanes()-1)
			checkSideRule(t, g)
		})
	})
}

func checkSideRule(t *testing.T, g *group) {
	const marks = 0x88 // as the protocol has them
	datagram := packetOf(1)
	for size := range session.MinClientPacket {
		if got := g.deliver(datagram[:size]); got != sideSocket {
			t.Errorf("%d bytes went to socket %d", size, got)
		}
	}
	home := g.deliver(datagram)
	if home == sideSocket {
		t.Fatal("a session's packet went to the side socket")
	}
	for flags := range 256 {
		datagram[flagsOffset] = byte(flags)
		want := home
		if flags&session.FlagPrompt != 0 {
			want++
		}
		if flags&marks != 0 {
			want = sideSocket
		}
		if got := g.deliver(datagram); got != want {
			t.Errorf("flags %#x went to socket %d, want %d", flags, got, want)
		}
	}
}

func TestClassicProgramSpreadsIDsEvenlyAndStably(t *testing.T) {
	const perSocket = 128
	forEachGroup(t, func(t *testing.T, g *group) {
		table := g.attach(Options{MaxSessions: roomy, Classic: true})
		if want := g.lanes() == 1; table.Exact() != want {
			t.Errorf("Exact is %v", table.Exact())
		}
		random := rand.New(rand.NewPCG(1, 2))
		for kind, idAt := range map[string]func(uint64) uint64{
			"random":             func(uint64) uint64 { return random.Uint64() },
			"counting":           func(i uint64) uint64 { return i },
			"counting, high end": func(i uint64) uint64 { return i << 48 },
		} {
			counts := make([]int, g.lanes())
			for i := range uint64(perSocket * g.lanes()) {
				id := idAt(i)
				lane := laneOf(g.deliver(packetOf(id)))
				counts[lane]++
				table.Assign(id, 0)
				g.wantLane(id, lane)
			}
			for _, count := range counts {
				if count < perSocket*2/3 || count > perSocket*4/3 {
					t.Fatalf("%s IDs spread as %v", kind, counts)
				}
			}
		}
	})
}

func TestExactProgramFollowsTheTable(t *testing.T) {
	forEachGroup(t, func(t *testing.T, g *group) {
		table := g.attachExact(roomy)
		random := rand.New(rand.NewPCG(3, 4))
		for home := range g.lanes() {
			datagram := packetOf(random.Uint64())
			id := session.ConnectionID(datagram)
			g.wantLane(id, 0)

			table.Assign(id, home)
			g.wantLane(id, home)
			longest := append(datagram, make([]byte, session.MaxDatagram-len(datagram))...)
			if got := laneOf(g.deliver(longest)); got != home {
				t.Fatalf("the longest packet went to lane %d, want %d", got, home)
			}
			for bit := range 64 {
				g.wantLane(id^1<<bit, 0)
			}

			next := (home + 1) % g.lanes()
			table.Assign(id, next)
			g.wantLane(id, next)

			table.Forget(id)
			g.wantLane(id, 0)
		}
	})
}

func TestFullTableLeavesNewSessionsOnTheFirstSocket(t *testing.T) {
	g := newGroup(t, ipv4Loopback, 4)
	table := g.attachExact(2)
	table.Assign(1, 1)
	table.Assign(2, 2)
	table.Assign(3, 3)
	g.wantLane(3, 0)

	table.Assign(2, 3)
	g.wantLane(2, 3)

	table.Forget(1)
	table.Assign(3, 3)
	g.wantLane(3, 3)
}

func TestAssignIgnoresASocketThatTheGroupLacks(t *testing.T) {
	g := newGroup(t, ipv4Loopback, 4)
	table := g.attachExact(roomy)
	table.Assign(1, 2)
	for _, lacking := range []int{-1, 4} {
		table.Assign(1, lacking)
		g.wantLane(1, 2)
	}
}

func TestTableIsSafeDuringAndAfterClose(t *testing.T) {
	const kept, users, changes = 1 << 40, 4, 500
	g := newGroup(t, ipv4Loopback, users)
	table := g.attachExact(roomy)
	table.Assign(kept, 2)
	var running sync.WaitGroup
	for user := range users {
		running.Go(func() {
			for id := range uint64(changes) {
				table.Assign(id, user)
				table.Forget(id)
			}
			if err := table.Close(); err != nil {
				t.Error(err)
			}
		})
	}
	running.Wait()

	other := newGroup(t, ipv4Loopback, users)
	other.attachExact(roomy).Assign(kept, 1)
	table.Assign(kept, 3)
	table.Forget(kept)
	g.wantLane(kept, 2)
	other.wantLane(kept, 1)
}

func TestAttachWithoutRoomForATableIsClassic(t *testing.T) {
	for _, maxSessions := range []int{-1, 0} {
		if newGroup(t, ipv4Loopback, 4).attach(Options{MaxSessions: maxSessions}).Exact() {
			t.Errorf("a table of %d sessions is exact", maxSessions)
		}
	}
}

func TestAttachRefusesWhatIsNoGroup(t *testing.T) {
	if _, err := Attach(newGroup(t, ipv4Loopback, 0).sideFD(), 0, Options{}); err == nil {
		t.Error("attached to no lanes")
	}
	if _, err := Attach(-1, 4, Options{MaxSessions: roomy}); err == nil {
		t.Error("attached to no socket")
	}
}
