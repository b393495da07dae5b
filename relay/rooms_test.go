package relay

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/player"
	"github.com/tickrelay/tickrelay/relay/internal/directory"
)

func joinNamed(room string) *codec.Control { return &codec.Control{Op: codec.OpJoin, Room: room} }

func joinWith(room string, options codec.RoomOptions) *codec.Control {
	return &codec.Control{Op: codec.OpJoin, Room: room, Options: &options}
}

func leaveRequest() *codec.Control { return &codec.Control{Op: codec.OpLeave} }

// guest connects a client that is in no room.
func (w *world) guest() *virtualClient { return w.connect(goodLink, player.Config{}) }

func (w *world) guestAs(connect codec.Control) *virtualClient {
	return w.connect(goodLink, player.Config{Connect: connect, TokenUnpinned: true})
}

func (w *world) guestAt(address string) *virtualClient {
	return w.connectFrom(netip.MustParseAddrPort(address), goodLink, player.Config{})
}

// enters joins, and waits until the client is synced.
func (c *virtualClient) enters(join *codec.Control) *virtualClient {
	c.world.t.Helper()
	c.must(join)
	c.world.await(c.name+" to sync", time.Minute, func() bool { return c.Room().Synced })
	return c
}

// wantLast checks the reason of the latest event of a type, and returns its control message.
func (c *virtualClient) wantLast(eventType player.EventType, reason codec.Reason) *codec.Control {
	c.world.t.Helper()
	events := c.eventsOf(eventType)
	if len(events) == 0 {
		c.world.t.Fatalf("%s has no event of type %d, want one with %q", c.name, eventType, reason)
	}
	last := events[len(events)-1].Control
	if last.Reason != reason {
		c.world.t.Fatalf("%s: event of type %d has the reason %q (%s), want %q", c.name, eventType, last.Reason, last.Detail, reason)
	}
	return last
}

func (c *virtualClient) wantTexts(want ...string) {
	c.world.t.Helper()
	if got := c.texts(); !slices.Equal(got, want) {
		c.world.t.Errorf("%s got %q, want %q", c.name, got, want)
	}
}

func (c *virtualClient) says(text string) {
	c.world.t.Helper()
	c.send(codec.Message{Data: []byte(text), Mode: codec.Ordered})
}

func wantSame[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func wantNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestEachKindOfJoin(t *testing.T) {
	w := newWorld(t, 1, Config{})
	how := func(mode codec.JoinMode, room string) *codec.Control {
		return &codec.Control{Op: codec.OpJoin, How: mode, Room: room}
	}
	a, b := w.guest(), w.guest()
	a.mustBeRefused(how(codec.JoinExisting, "x"), codec.RoomNotFound)
	a.mustBeRefused(how(codec.JoinOrCreate, ""), codec.BadRequest)
	a.mustBeRefused(how("teleport", "x"), codec.BadRequest)
	a.mustBeRefused(&codec.Control{Op: codec.OpSetRoom}, codec.NotInRoom)
	a.enters(how(codec.CreateNew, "x"))
	b.mustBeRefused(how(codec.CreateNew, "x"), codec.RoomExists)
	wantSame(t, "second member", b.enters(how(codec.JoinExisting, "x")).id(), 2)
	b.must(leaveRequest())
	b.wantLast(player.Left, codec.Left)
	wantSame(t, "ID after joining again", b.enters(how(codec.JoinOrCreate, "x")).id(), 3)
	random := w.guest().enters(how(codec.CreateNew, "")).Room().Info.Name
	wantSame(t, "ID in the room with a random name", w.guest().enters(how(codec.JoinExisting, random)).id(), 2)
}

func TestSwitchingRoomsKeepsTheirTrafficApart(t *testing.T) {
	w := newWorld(t, 1, Config{})
	old, next := w.members("old", 2, goodLink), w.members("next", 1, goodLink)[0]
	w.guest().enters(joinWith("full", codec.RoomOptions{Capacity: 1}))
	mover := old[1]
	mover.mustBeRefused(joinNamed("full"), codec.RoomFull)
	w.every(time.Millisecond, func() { old[0].says("old") })
	mover.says("still here")
	mover.enters(joinNamed("next"))
	mover.events = nil
	mover.says("hello")
	next.says("welcome")
	w.run(time.Second)
	old[0].wantTexts("still here")
	old[0].wantLast(player.MemberLeft, codec.Left)
	next.wantTexts("hello")
	mover.wantTexts("welcome")
}

func TestJoinCodesSurviveBeingTyped(t *testing.T) {
	w := newWorld(t, 1, Config{})
	code := w.guest().enters(joinWith("x", codec.RoomOptions{Hidden: true})).Room().Info.Code
	for _, typed := range []string{code, strings.ToLower(code), " " + code[:3] + " " + code[3:] + "\n", code[:4] + "–" + code[4:]} {
		wantSame(t, typed, w.guest().enters(&codec.Control{Op: codec.OpJoin, Code: typed}).Room().Info.Name, "x")
	}
	w.guestAs(codec.Control{Game: "other"}).mustBeRefused(&codec.Control{Op: codec.OpJoin, Code: code}, codec.RoomNotFound)
	for range 500 {
		if code := directory.NewCode(w.entropy); len(code) != 7 || strings.ContainsAny(code, "0OQ1IL5S8BVZ") {
			t.Fatalf("code %q", code)
		}
	}
}

func TestGuessingIsLimitedByAddressPrefix(t *testing.T) {
	for _, byCode := range []bool{false, true} {
		w := newWorld(t, 1, Config{})
		right := codec.Control{Op: codec.OpJoin, Room: "x", Password: "sesame"}
		wrong, refusal := codec.Control{Op: codec.OpJoin, Room: "x", Password: "barley"}, codec.WrongPassword
		info := w.guest().enters(new(right)).Room().Info
		wantSame(t, "HasPassword", info.HasPassword, true)
		if byCode {
			right.Room, right.Code, wrong.Room, wrong.Code, refusal = "", info.Code, "", "2222222", codec.RoomNotFound
			w.guest().mustBeRefused(&codec.Control{Op: codec.OpJoin, Code: info.Code}, codec.WrongPassword)
		}
		guesser, guesses := w.guestAt("[2001:db8::1]:1"), 0
		for ; guesses < 20; guesses++ {
			if reply, _ := guesser.call(new(wrong)); reply.Reason != refusal {
				break
			}
		}
		if guesses < 10 || guesses > 11 {
			t.Errorf("%d guesses were answered", guesses)
		}
		neighbour := w.guestAt("[2001:db8::2]:2")
		neighbour.mustBeRefused(new(right), codec.RateLimited)
		w.guestAt("[2001:db8:1::1]:1").enters(new(right))
		w.run(6 * time.Second)
		neighbour.enters(new(right))
	}
}

func TestTheHostLocksHidesAndResizesTheRoom(t *testing.T) {
	w := newWorld(t, 1, Config{})
	m, late := w.members("x", 2, goodLink), w.guest()
	configure := func(c codec.RoomChange) *codec.Control { return &codec.Control{Op: codec.OpConfigure, Change: &c} }
	listed := func() int { return len(late.must(&codec.Control{Op: codec.OpList}).Rooms) }
	m[1].mustBeRefused(configure(codec.RoomChange{Locked: new(true)}), codec.NotHost)
	m[0].mustBeRefused(configure(codec.RoomChange{Capacity: new(0)}), codec.BadRequest)
	m[0].mustBeRefused(configure(codec.RoomChange{EmptyTTLMillis: new(-1)}), codec.BadRequest)
	m[0].must(configure(codec.RoomChange{Hidden: new(true)}))
	m[0].must(configure(codec.RoomChange{Locked: new(true)}))
	m[0].must(configure(codec.RoomChange{Capacity: new(2)}))
	late.mustBeRefused(joinNamed("x"), codec.RoomLocked)
	wantSame(t, "listed rooms", listed(), 0)
	wantSame(t, "a member sees the lock", m[1].Room().Info.Locked, true)
	m[0].must(configure(codec.RoomChange{Locked: new(false)}))
	late.mustBeRefused(joinNamed("x"), codec.RoomFull)
	wantSame(t, "listed rooms", listed(), 0)
	m[0].must(configure(codec.RoomChange{Capacity: new(3), Hidden: new(false)}))
	wantSame(t, "listed rooms", listed(), 1)
	late.enters(joinNamed("x"))
}

func TestJoiningOnesOwnRoomChangesNothing(t *testing.T) {
	w := newWorld(t, 1, Config{})
	m := w.members("x", 2, goodLink)
	m[0].writes(codec.StateID{Origin: 1}, "here", nil)
	m[0].mustBeRefused(joinNamed("x"), codec.AlreadyInRoom)
	m[0].mustBeRefused(&codec.Control{Op: codec.OpJoin, Code: m[0].Room().Info.Code}, codec.AlreadyInRoom)
	m[0].send(codec.Message{Data: []byte("still"), Mode: codec.Ordered})
	w.run(time.Second)
	wantSame(t, "the host", m[1].Room().Host, 1)
	wantSame(t, "its state", m[1].view()[codec.StateID{Origin: 1}], "here")
	wantSame(t, "its messages", len(m[1].texts()), 1)

	m[0].enters(&codec.Control{Op: codec.OpJoin, How: codec.QuickMatch})
	wantSame(t, "a quick match finds the room that it is in", m[0].Room().Info.Name == "x", false)
}

func TestAJoinThatSaysTwoThingsIsRefused(t *testing.T) {
	c := newWorld(t, 1, Config{}).guest()
	for _, join := range []codec.Control{
		{Room: "x", How: codec.QuickMatch}, {Room: "x", Filter: codec.Properties{"map": "dunes"}},
		{Code: "ACDEFGH", Room: "x"}, {Code: "ACDEFGH", How: codec.CreateNew}, {Code: "ACDEFGH", How: codec.QuickMatch},
	} {
		join.Op = codec.OpJoin
		c.mustBeRefused(&join, codec.BadRequest)
	}
}

func TestEachRoomTicksAtItsOwnRate(t *testing.T) {
	ticks := map[string]int{}
	w := newWorld(t, 1, Config{Hooks: Hooks{OnTick: func(r *Room, _ uint64) { ticks[r.Name()]++ }}})
	rates := map[string]int{"slow": 1, "usual": 60, "fast": 240}
	w.guest().enters(joinWith("slow", codec.RoomOptions{TickRate: 1}))
	w.guest().enters(joinNamed("usual"))
	w.guest().enters(joinWith("fast", codec.RoomOptions{TickRate: 240}))
	clear(ticks)
	w.run(5 * time.Second)
	for name, rate := range rates {
		wantSame(t, name, ticks[name], 5*rate)
	}
}

func TestAnEmptyRoomLivesAsLongAsAsked(t *testing.T) {
	w := newWorld(t, 1, Config{})
	c := w.guest()
	first := c.enters(joinNamed("brief")).Room().Info.Instance
	kept := c.enters(joinWith("kept", codec.RoomOptions{EmptyTTLMillis: 10_000})).Room().Info.Instance
	if c.enters(joinNamed("brief")).Room().Info.Instance == first {
		t.Error("a room with no time to live outlived its members")
	}
	w.run(9 * time.Second)
	wantSame(t, "instance", c.enters(joinNamed("kept")).Room().Info.Instance, kept)
	w.run(time.Minute)
	c.must(leaveRequest())
	w.run(9 * time.Second)
	wantSame(t, "rooms after 9 s", len(w.server.Rooms()), 1)
	w.run(2 * time.Second)
	wantSame(t, "rooms after 11 s", len(w.server.Rooms()), 0)
}

func TestOnlyTheServerCreatesRoomsIfSoConfigured(t *testing.T) {
	w := newWorld(t, 1, Config{ServerRoomsOnly: true})
	c := w.guestAs(codec.Control{Version: "any"})
	c.mustBeRefused(joinNamed("x"), codec.RoomNotFound)
	c.mustBeRefused(&codec.Control{Op: codec.OpJoin, How: codec.QuickMatch}, codec.RoomNotFound)
	c.mustBeRefused(&codec.Control{Op: codec.OpJoin, How: codec.CreateNew}, codec.CreateForbidden)
	_, err := w.server.CreateRoom(RoomSpec{Name: "x"})
	wantNoError(t, err)
	c.enters(joinNamed("x"))
}

func TestEachRefusalHasItsOwnErrorWithinHalfASecond(t *testing.T) {
	w := newWorld(t, 1, Config{})
	w.guest().enters(joinWith("full", codec.RoomOptions{Capacity: 1}))
	w.guestAs(codec.Control{Version: "1.0"}).enters(joinNamed("old"))
	for reason, join := range map[codec.Reason]*codec.Control{
		codec.RoomFull:         joinNamed("full"),
		codec.RoomNotFound:     {Op: codec.OpJoin, Room: "none", How: codec.JoinExisting},
		codec.WrongGameVersion: joinNamed("old"),
		codec.WrongVersion:     joinNamed("old"),
	} {
		w.tap = nil
		if reason == codec.WrongVersion {
			w.tap = asIfTheRelayHadAnotherVersion
		}
		began := w.now
		w.guest().mustBeRefused(join, reason)
		if took := w.now - began; took > 500*time.Millisecond {
			t.Errorf("%s took %v", reason, took)
		}
	}
}

// asIfTheRelayHadAnotherVersion changes the version in hellos, and the range of versions in refusals.
func asIfTheRelayHadAnotherVersion(_ *virtualClient, _ bool, datagram []byte) bool {
	const hello, refusal = 0x80, 0x83
	switch datagram[0] {
	case hello:
		datagram[3] = 99
	case refusal:
		datagram[17], datagram[19] = 99, 99
	}
	return true
}
