package relay

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/player"
	"github.com/tickrelay/tickrelay/relay/internal/sched"
)

// In a world, work takes no time. These tests give it some, by moving the clock from a hook, the log or the tap.

// neighbour is a quiet room on the only worker, which notes the longest time between its ticks.
type neighbour struct {
	world        *world
	last, widest time.Duration
}

const neighbourPeriod = time.Second / 240

func newNeighbour(t *testing.T, config Config) (*world, *neighbour) {
	n := new(neighbour)
	config.Workers = 1
	config.Hooks.OnTick = func(r *Room, _ uint64) {
		if r.Name() == "quiet" {
			n.widest = max(n.widest, n.world.now-n.last)
			n.last = n.world.now
		}
	}
	n.world = newWorld(t, 1, config)
	n.last = n.world.now
	_, err := n.world.server.CreateRoom(RoomSpec{Name: "quiet", Options: codec.RoomOptions{TickRate: 240}})
	wantNoError(t, err)
	return n.world, n
}

func (n *neighbour) wantUndisturbed() {
	n.world.t.Helper()
	if wait := n.widest - neighbourPeriod; wait > 3*sched.SliceLength {
		n.world.t.Errorf("the quiet room waited %v", wait)
	}
}

func TestAStormOfJoinsDelaysNoNeighbour(t *testing.T) {
	var w *world
	w, quiet := newNeighbour(t, Config{Hooks: Hooks{OnJoined: func(*Room, Member) { w.now += time.Millisecond }}})
	for range 100 {
		w.guest()
	}
	w.run(time.Second)
	for _, c := range w.clients {
		c.ask(joinNamed("big"))
	}
	w.await("all to sync", 5*time.Second, func() bool {
		return !slices.ContainsFunc(w.clients, func(c *virtualClient) bool { return !c.Room().Synced })
	})
	quiet.wantUndisturbed()
}

// slowLog makes each line take time.
type slowLog func()

func (spend slowLog) Write(line []byte) (int, error) {
	spend()
	return len(line), nil
}

func TestCostlyPacketsAndCommandsDelayNoNeighbour(t *testing.T) {
	// Each session that closes writes a line.
	for cause, closeOne := range map[string]func(*virtualClient){
		"packets":  func(c *virtualClient) { c.Close(c.world.now, time.Second); c.flush() },
		"commands": func(c *virtualClient) { c.atRelay().inner.Load().Abort(&codec.Error{Reason: codec.Left}) },
	} {
		t.Run(cause, func(t *testing.T) {
			spend := func() {}
			log := zerolog.New(slowLog(func() { spend() }))
			w, quiet := newNeighbour(t, Config{Logger: &log})
			members := w.members("big", 60, goodLink)
			spend = func() { w.now += time.Millisecond }
			for _, c := range members {
				closeOne(c)
			}
			w.await("all to close", 5*time.Second, func() bool { return w.server.Stats().Sessions == 0 })
			w.run(time.Second)
			quiet.wantUndisturbed()
		})
	}
}

func TestARoomShortOfTimeGivesAllMembersFewerTicks(t *testing.T) {
	const size, seconds = 64, 6
	w, quiet := newNeighbour(t, Config{})
	members := w.members("big", size, goodLink)
	ticks := make([]map[uint64]bool, size)
	for i, c := range members {
		ticks[i] = map[uint64]bool{}
		c.onEvent = func(e *player.Event) {
			if e.Type == player.Message {
				ticks[i][e.Tick] = true
			}
		}
	}
	w.tap = func(_ *virtualClient, up bool, _ []byte) bool {
		if !up {
			w.now += 500 * time.Microsecond // a flush of all takes two ticks
		}
		return true
	}
	w.every(tick60/2, func() { members[0].send(codec.Message{To: codec.Target{Audience: codec.Everyone}}) })
	w.run(seconds * time.Second)

	for i := range members {
		if got := len(ticks[i]); got < 25*seconds || got > 35*seconds || len(ticks[0])-got > 1 {
			t.Fatalf("member %d got %d ticks, and the first %d", i, got, len(ticks[0]))
		}
	}
	quiet.wantUndisturbed()
	if w.server.engine.Overload().Active() {
		t.Error("a room that slows only itself counts as overload")
	}
}

func TestOverloadRefusesNewRoomsUntilItIsOver(t *testing.T) {
	var w *world
	var lines bytes.Buffer
	log, tickTime := zerolog.New(&lines), time.Duration(0)
	w = newWorld(t, 1, Config{Workers: 1, Logger: &log, Hooks: Hooks{OnTick: func(*Room, uint64) { w.now += tickTime }}})
	for i := range 20 {
		_, err := w.server.CreateRoom(RoomSpec{Name: fmt.Sprint(i)})
		wantNoError(t, err)
	}
	overloaded := w.server.engine.Overload().Active

	tickTime = 700 * time.Microsecond // 84% of the worker
	if w.runUntil(10*time.Second, overloaded) {
		t.Fatal("a busy relay that keeps its ticks counts as overloaded")
	}
	tickTime = 1700 * time.Microsecond
	if w.runUntil(2*time.Second, overloaded) {
		t.Fatal("two bad seconds count as overload")
	}
	w.await("overload", 3*time.Second, overloaded)
	c := w.guest()
	c.mustBeRefused(joinNamed("new"), codec.TryAgain)
	_, err := w.server.CreateRoom(RoomSpec{})
	wantReason(t, err, codec.TryAgain)
	c.enters(joinNamed("7"))

	tickTime = 0
	w.run(3 * time.Second)
	c.mustBeRefused(joinNamed("new"), codec.TryAgain)
	w.run(4 * time.Second)
	c.enters(joinNamed("new"))
	wantSame(t, "warnings", strings.Count(lines.String(), "overloaded: the workers keep missing their ticks"), 1)
	wantSame(t, "all-clears", strings.Count(lines.String(), "overload is over"), 1)
}

func TestTheRoomsOfEachWorkerAreSpreadOverThePhases(t *testing.T) {
	for _, c := range []struct{ workers, roomsEach, phases int }{{1, 4, 2}, {2, 4, 2}, {16, 4, 2}, {1, 700, 4}, {4, 700, 4}, {8, 700, 4}} {
		workers, phases := c.workers, c.phases
		w := newWorld(t, 1, Config{Workers: workers})
		used := map[*sched.Worker]map[time.Duration]bool{}
		for range c.roomsEach * workers {
			r, err := w.server.CreateRoom(RoomSpec{})
			wantNoError(t, err)
			logic, _, worker := r.inner.Internals()
			if used[worker] == nil {
				used[worker] = map[time.Duration]bool{}
			}
			used[worker][logic.NextTick(w.now).Round(time.Millisecond)] = true
		}
		wantSame(t, "workers in use", len(used), workers)
		for _, ticks := range used {
			wantSame(t, fmt.Sprint("phases on one of ", workers, " workers"), len(ticks), phases)
		}
	}
}

func TestLargeRoomsGetAPhaseEach(t *testing.T) {
	const rooms, size = 4, 40
	w := newWorld(t, 1, Config{Workers: 1})
	for i := range rooms {
		for range size {
			w.guest().enters(joinNamed(fmt.Sprint(i)))
		}
	}
	ticks := map[time.Duration]bool{}
	for _, r := range w.server.Rooms() {
		logic, _, _ := r.inner.Internals()
		ticks[logic.NextTick(w.now)] = true
	}
	wantSame(t, "phases", len(ticks), rooms)
}
