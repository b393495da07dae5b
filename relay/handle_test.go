package relay

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/player"
	"github.com/tickrelay/tickrelay/internal/session"
)

func wantReason(t *testing.T, err error, reason codec.Reason) {
	t.Helper()
	if !errors.Is(err, reason) {
		t.Errorf("got %v, want %s", err, reason)
	}
}

func TestTheHandleCreatesListsAndClosesRooms(t *testing.T) {
	w := newWorld(t, 1, Config{})
	room, err := w.server.CreateRoom(RoomSpec{Name: "x"})
	wantNoError(t, err)
	_, err = w.server.CreateRoom(RoomSpec{Name: "x"})
	wantReason(t, err, codec.RoomExists)
	brief, err := w.server.CreateRoom(RoomSpec{Name: "brief"})
	wantNoError(t, err)
	w.run(time.Hour)
	wantSame(t, "rooms", [2]*Room(w.server.Rooms()), [2]*Room{brief, room})
	wantNoError(t, brief.Configure(codec.RoomChange{EmptyTTLMillis: new(100)}))
	c := w.members("x", 1, goodLink)[0]
	wantSame(t, "an empty room that was given a time to live", w.server.Room("", "brief"), nil)
	wantNoError(t, room.Send(codec.Message{Data: []byte("bye"), Mode: codec.Ordered}))
	room.Close("")
	wantSame(t, "rooms", len(w.server.Rooms()), 0)
	wantReason(t, room.Send(codec.Message{}), codec.RoomClosed)
	w.run(time.Second)
	c.wantTexts("bye")
	c.wantLast(player.Left, codec.RoomClosed)
}

func TestTheHandleShowsMembersLinksAndQueues(t *testing.T) {
	w := newWorld(t, 1, Config{})
	m := w.members("x", 2, goodLink)
	m[1].stalled = true
	for range 5 {
		m[0].send(codec.Message{Data: make([]byte, 1000), Mode: codec.Ordered})
		w.run(time.Second)
	}
	members := w.server.Room("", "x").Members()
	wantSame(t, "members", len(members), 2)
	for i, member := range members {
		stats := member.Session.Stats()
		wantSame(t, "address", member.Session.Addr(), m[i].address)
		wantSame(t, "name", member.Session.Name(), m[i].name)
		wantSame(t, "host", member.Host, i == 0)
		wantSame(t, "has a backlog", stats.Backlog >= 1000, i == 1)
		if stats.RTT < 20*time.Millisecond || stats.RTT > 60*time.Millisecond || stats.BytesSent == 0 {
			t.Errorf("stats %+v", stats)
		}
	}
}

func TestTheHandleActsAsMemberZero(t *testing.T) {
	w := newWorld(t, 1, Config{})
	m := w.members("x", 4, goodLink)
	room, door, crate := w.server.Room("", "x"), codec.StateID{Key: 1}, codec.StateID{Key: 2}
	buffer := []byte("open")
	wantNoError(t, errors.Join(
		room.Send(codec.Message{Data: buffer, Mode: codec.Ordered}), room.WriteState(door, buffer, nil), room.WriteState(crate, buffer, nil),
		room.GiveState(crate, 2), room.SetProperties(codec.Properties{"round": "2"}), room.SetMemberProperties(1, codec.Properties{"team": "a"}),
		room.SetHost(2), room.Announce("restart at noon"), room.Kick(3, "idle"), room.Ban(4, "rude"),
	))
	clear(buffer)
	w.run(time.Second)
	m[0].wantTexts("open")
	wantSame(t, "sender", m[0].eventsOf(player.Message)[0].From, 0)
	m[0].wantEntry(door, "open", 0)
	m[0].wantEntry(crate, "open", 2)
	seen := m[0].Room()
	wantSame(t, "properties", seen.Info.Properties["round"]+seen.Members[1].Properties["team"], "2a")
	wantSame(t, "host", seen.Host, 2)
	wantSame(t, "notice", m[0].wantLast(player.Notice, codec.Announcement).Detail, "restart at noon")
	wantSame(t, "why", m[2].wantLast(player.Left, codec.Kicked).Detail, "idle")
	m[3].mustBeRefused(joinNamed("x"), codec.Banned)
	wantReason(t, room.Kick(3, ""), codec.MemberNotFound)

	wantNoError(t, errors.Join(room.DeleteState(door), room.WriteState(crate, []byte("broken"), nil)))
	w.run(time.Second)
	m[1].wantEntry(crate, "broken", 2)
	wantSame(t, "entries", len(m[1].view()), 1)

	avatar := codec.StateID{Origin: 1, Key: 5}
	m[0].writes(avatar, "alive", nil)
	wantNoError(t, room.DeleteState(avatar))
	w.run(time.Second)
	wantSame(t, "the key that its owner lost", m[0].wantLast(player.Notice, codec.StateDeleted).Key, 5)
}

func TestTheHandleClosesAndRedirectsSessions(t *testing.T) {
	var ticket string
	w := newWorld(t, 1, Config{Hooks: Hooks{OnConnect: func(_ context.Context, r *ConnectRequest) error { ticket = string(r.Ticket); return nil }}})
	m := w.members("x", 3, goodLink)
	members := w.server.Room("", "x").Members()
	members[1].Session.Close("idle")
	w.run(time.Second)
	m[1].wantLast(player.Closed, "idle")
	m[0].wantLast(player.MemberLeft, "idle")
	if members[2].Session.Redirect(Redirect{Address: "no address"}) == nil {
		t.Error("a bad address was taken")
	}
	wantNoError(t, members[2].Session.Redirect(Redirect{Address: w.server.URL(), Room: "y", Ticket: []byte("pass")}))
	w.run(time.Second)
	wantSame(t, "room and ticket", m[2].Room().Info.Name+" "+ticket, "y pass")
}

func TestSlotsHoldTypedValuesApart(t *testing.T) {
	var score, lives Slot[int]
	w := newWorld(t, 1, Config{})
	c := w.members("x", 1, goodLink)[0]
	x := w.server.Room("", "x")
	score.Set(x, 1)
	score.Set(x.Members()[0].Session, 2)
	lives.Set(x, 3)
	c.enters(joinNamed("y"))
	y := w.server.Room("", "y")
	wantSame(t, "values", [...]int{score.Get(x), score.Get(y.Members()[0].Session), lives.Get(x), score.Get(y)}, [...]int{1, 2, 3, 0})
}

func TestDrainLetsGamesEndAndCreatesNoRooms(t *testing.T) {
	var w *world
	w = newWorld(t, 1, Config{Hooks: Hooks{OnShutdown: func() {
		wantNoError(t, w.server.Room("", "x").Send(codec.Message{Data: []byte("closing"), Mode: codec.Ordered}))
		panic("which stops nothing")
	}}})
	m := w.members("x", 2, goodLink)
	w.server.beginDrain(session.Never)
	late := w.guest()
	late.mustBeRefused(joinNamed("y"), codec.Draining)
	_, err := w.server.CreateRoom(RoomSpec{})
	wantReason(t, err, codec.Draining)
	late.enters(joinNamed("x"))
	m[0].says("last round")
	w.run(100 * time.Millisecond)
	w.server.closeSessions(drainLinger)
	w.await("the relay to empty", time.Second, w.server.deserted)
	w.run(time.Second)
	m[1].wantTexts("closing", "last round")
	for _, c := range w.clients {
		c.wantLast(player.Notice, codec.Draining)
		c.wantLast(player.Closed, codec.Shutdown)
	}
}
