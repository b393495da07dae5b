package relay

import (
	"testing"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/player"
)

func TestAPauseOfTheRelayChangesNothing(t *testing.T) {
	var w *world
	var lastTick uint64
	lagged := 0
	w = newWorld(t, 1, Config{MaxBacklogAge: 2 * time.Second, Hooks: Hooks{
		OnTick:         func(_ *Room, tick uint64) { lastTick = tick },
		OnBackpressure: func(*Room, Member, bool) { lagged++ },
	}})
	m := w.members("room", 4, goodLink)
	r := w.server.Room("", "room")
	for _, c := range m {
		c.events = nil
	}
	for range 3 {
		m[0].says("under way")
		w.await("a backlog", time.Second, func() bool {
			backlog, _ := m[1].atRelay().conn().Queue.Backlog(w.now)
			return backlog > 0
		})
		w.pause(4 * time.Second)
		w.run(1500 * time.Millisecond)
	}
	for _, c := range m[1:] {
		c.wantTexts("under way", "under way", "under way")
		wantSame(t, c.name+"'s events", len(c.events), 3)
	}
	wantSame(t, "the host", m[1].Room().Host, 1)
	wantSame(t, "sessions", w.server.Stats().Sessions, len(m))
	wantSame(t, "calls of OnBackpressure", lagged, 0)
	wantSame(t, "overload", w.server.engine.Overload().Active(), false)
	if behind := w.now - r.start() - time.Duration(lastTick)*time.Second/60; behind < 0 || behind > tick60+time.Millisecond {
		t.Errorf("the room's clock is %v behind", behind)
	}
}

func TestSilenceCountsOnlyWhileTheRelayRuns(t *testing.T) {
	w := newWorld(t, 1, Config{SeatTimeout: 10 * time.Second})
	c := w.members("room", 1, goodLink)[0]
	c.says("last words")
	w.run(50 * time.Millisecond)
	c.dead = true
	r := w.server.Room("", "room")

	w.run(time.Second)
	w.pause(time.Hour)
	w.run(1500 * time.Millisecond)
	wantSame(t, "away after 2.5 s", r.Members()[0].Away, false)
	w.run(time.Second)
	wantSame(t, "away after 3.5 s", r.Members()[0].Away, true)
	w.pause(time.Minute)
	w.run(6 * time.Second)
	wantSame(t, "sessions after 9.5 s", w.server.Stats().Sessions, 1)
	w.run(1500 * time.Millisecond)
	wantSame(t, "timeouts after 11 s", w.server.Stats().Closes[codec.Timeout], 1)
}

func TestAPauseDoesNotUseUpAFarewell(t *testing.T) {
	w := newWorld(t, 1, Config{})
	c := w.members("room", 1, narrowLink(100_000))[0]
	wantNoError(t, w.server.Room("", "room").Send(codec.Message{Data: make([]byte, 50_000), Mode: codec.Ordered}))
	c.atRelay().Close(codec.Kicked)
	w.run(50 * time.Millisecond)
	w.pause(6 * time.Second)
	w.await("the close", 10*time.Second, func() bool { return c.closedWith(codec.Kicked) })
	wantSame(t, "messages", len(c.eventsOf(player.Message)), 1)
}
