package relay

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/netsim"
	"github.com/tickrelay/tickrelay/internal/player"
	"github.com/tickrelay/tickrelay/internal/session"
)

var (
	rejoinPolicy = player.RejoinPolicy{Silence: 5 * time.Second, GiveUp: time.Minute}
	severedLink  = netsim.Conditions{Loss: 1}
)

// returner is a member that rejoins by itself, and has no events yet.
func (w *world) returner(join codec.Control) *virtualClient {
	w.t.Helper()
	c := w.connect(goodLink, player.Config{Rejoin: &rejoinPolicy})
	join.Op = codec.OpJoin
	c.must(&join)
	w.run(time.Second)
	c.events = nil
	return c
}

// wantComingsAndGoings compares the client's own, since the last call.
func (c *virtualClient) wantComingsAndGoings(want string) {
	c.world.t.Helper()
	var story []string
	for _, e := range c.events {
		switch e.Type {
		case player.Left:
			story = append(story, "left "+string(e.Control.Reason))
		case player.Connected:
			story = append(story, "connected")
		case player.Joined:
			story = append(story, fmt.Sprint("joined ", e.From, " ", e.Control.Rejoined))
		case player.Closed:
			story = append(story, "closed "+string(e.Control.Reason))
		}
	}
	c.events = nil
	if got := strings.Join(story, ", "); got != want {
		c.world.t.Fatalf("%s's events were %q, want %q", c.name, got, want)
	}
}

func (c *virtualClient) loseSession() {
	c.world.t.Helper()
	c.setLink(severedLink)
	c.world.await("the loss", 6*time.Second, func() bool { return c.Rejoining() != nil })
}

func TestAutoRejoinReclaimsTheSeatInAFullRoom(t *testing.T) {
	for seed := range uint64(10) {
		w := newWorld(t, seed, Config{})
		a := w.returner(codec.Control{Room: "r", Options: &codec.RoomOptions{Capacity: 2}})
		b := w.members("r", 1, goodLink)[0]
		a.must(&codec.Control{Op: codec.OpSubscribe, Groups: []codec.Group{9, 4}})
		a.setState(1, []byte("mine"), nil)
		w.run(time.Second)
		ticket := a.Room().Seat

		a.setLink(severedLink)
		underWay := a.ask(&codec.Control{Op: codec.OpSubscribe, Groups: []codec.Group{7}})
		w.run(12 * time.Second)
		if !errors.Is(underWay.err, codec.Timeout) {
			t.Fatalf("a request that was under way got %v", underWay.err)
		}
		if err := a.Send(&codec.Message{}); !errors.Is(err, codec.NotInRoom) {
			t.Fatalf("a send meanwhile got %v", err)
		}
		a.mustBeRefused(&codec.Control{Op: codec.OpKick, Member: 2}, codec.NotInRoom)
		a.setLink(netsim.Conditions{Delay: goodLink.Delay, Loss: 0.1})
		w.run(10 * time.Second)

		if room := a.Room(); room.Seat == ticket || !slices.Equal(room.Groups, []codec.Group{4, 9}) || a.view()[codec.StateID{Origin: 1, Key: 1}] != "mine" {
			t.Fatalf("the room is %+v, with %v", room, a.view())
		}
		a.wantComingsAndGoings("left timeout, connected, joined 1 true")
		if len(b.eventsOf(player.MemberLeft)) > 0 {
			t.Fatal("the seat was given up")
		}
	}
}

func TestAutoRejoinKeepsTheSeatWhenOnlyItsFarewellArrives(t *testing.T) {
	w := newWorld(t, 1, Config{})
	a := w.returner(codec.Control{Room: "r"})
	a.down.Set(severedLink)
	w.run(8 * time.Second)
	a.setLink(goodLink)
	w.run(8 * time.Second)
	a.wantComingsAndGoings("left timeout, connected, joined 1 true")
}

func TestAutoRejoinCreatesTheRoomAgainForACrowdBehindOneAddress(t *testing.T) {
	w := newWorld(t, 1, Config{})
	options := &codec.RoomOptions{Capacity: 40, TickRate: 20, SeatTimeoutMillis: 9000}
	a := w.returner(codec.Control{Room: "r", Password: "p", Options: options, Properties: codec.Properties{"team": "red"}})
	var crowd []*virtualClient
	for range 30 {
		crowd = append(crowd, w.returner(codec.Control{Room: "open"}))
	}
	for i, c := range crowd {
		c.moveTo(netip.AddrPortFrom(netip.MustParseAddr("198.19.0.1"), uint16(6000+i)), true)
	}
	a.must(&codec.Control{Op: codec.OpSetRoom, Properties: codec.Properties{"map": "dunes"}})
	a.must(&codec.Control{Op: codec.OpSetMember, Properties: codec.Properties{"team": "blue"}})
	a.must(&codec.Control{Op: codec.OpConfigure, Change: &codec.RoomChange{Locked: new(true)}})
	for range 2 {
		w.restart()
		w.run(5 * time.Second)
		a.wantComingsAndGoings("left reset, connected, joined 1 false")
		info := a.Room().Info
		sameOptions := info.Capacity == 40 && info.TickRate == 20 && info.SeatTimeoutMillis == 9000 && info.HasPassword
		if !sameOptions || info.Locked || info.Properties["map"] != "dunes" || a.Room().Members[1].Properties["team"] != "blue" {
			t.Fatalf("the room came back as %+v", info)
		}
		if back := len(crowd[0].Room().Members); back != len(crowd) {
			t.Fatalf("%d of the crowd are back", back)
		}
	}
}

func TestAutoRejoinRetriesOnlyPassingRefusals(t *testing.T) {
	for refusal, want := range map[codec.Reason]string{
		codec.TryAgain: "left timeout, connected, joined 1 true",
		codec.Banned:   "left timeout, connected, closed banned",
	} {
		refusals := 0
		w := newWorld(t, 1, Config{Hooks: Hooks{OnJoin: func(context.Context, *Room, *Session, []byte) error {
			if refusals == 0 {
				return nil
			}
			refusals--
			return refusal
		}}})
		a := w.returner(codec.Control{Room: "r"})
		a.loseSession()
		refusals = 10
		a.setLink(goodLink)
		w.run(15 * time.Second)
		a.wantComingsAndGoings(want)
	}
}

func TestAutoRejoinGivesUp(t *testing.T) {
	w := newWorld(t, 1, Config{})
	a := w.returner(codec.Control{Room: "r"})
	a.loseSession()
	w.run(rejoinPolicy.GiveUp - time.Second)
	a.wantComingsAndGoings("left timeout")
	w.run(7 * time.Second)
	a.wantComingsAndGoings("closed unreachable")
}

func TestAutoRejoinNeverOpensARoomThatHadAPassword(t *testing.T) {
	w := newWorld(t, 1, Config{})
	first := w.guest().enters(&codec.Control{Op: codec.OpJoin, Room: "r", Password: "word"})
	a := w.returner(codec.Control{Seat: first.ticket()})
	w.restart()
	w.run(10 * time.Second)
	a.wantComingsAndGoings("left reset, connected, closed room_not_found")
}

func TestAutoRejoinNeverUndoesAnEnd(t *testing.T) {
	leave := func(c *virtualClient) { c.ask(&codec.Control{Op: codec.OpLeave}) }
	for name, c := range map[string]struct {
		end  func(*virtualClient)
		want string
	}{
		"replaced": {func(a *virtualClient) {
			a.world.guest().must(&codec.Control{Op: codec.OpJoin, Seat: a.Room().Seat})
		}, "closed replaced"},
		"a leave under way": {func(a *virtualClient) {
			a.setLink(severedLink)
			leave(a)
			a.world.run(40 * time.Second)
		}, "closed timeout"},
		"a leave meanwhile": {func(a *virtualClient) {
			a.loseSession()
			leave(a)
		}, "left timeout, connected"},
		"a join meanwhile": {func(a *virtualClient) {
			a.loseSession()
			a.ask(&codec.Control{Op: codec.OpJoin, Room: "other"})
		}, "left timeout, connected, joined 1 false"},
		"a close meanwhile": {func(a *virtualClient) {
			a.loseSession()
			a.Close(a.world.now, time.Second)
			a.flush()
		}, "left timeout, closed left"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 1, Config{})
			a := w.returner(codec.Control{Room: "r"})
			c.end(a)
			a.setLink(goodLink)
			w.run(20 * time.Second)
			a.wantComingsAndGoings(c.want)
		})
	}
}

// withDetour gives the client a WebSocket address too, which the world does not serve.
func (w *world) withDetour(policy *player.RejoinPolicy) *virtualClient {
	c := w.connect(goodLink, player.Config{Rejoin: policy})
	c.Route(w.now, []player.Address{{HostPort: "192.0.2.1:7777"}, {URL: "ws://192.0.2.1:7780"}})
	c.service()
	c.must(&codec.Control{Op: codec.OpJoin, Room: "r"})
	w.run(time.Second)
	c.events = nil
	return c
}

func TestAPauseOfTheClientIsNeitherSilenceNorAStall(t *testing.T) {
	w := newWorld(t, 1, Config{})
	a := w.withDetour(&rejoinPolicy)
	a.dead = true
	w.run(20 * time.Second)
	a.dead = false
	a.flush()
	if w.runUntil(10*time.Second, func() bool { return a.Stalled(w.now) }) {
		t.Fatal("the path counts as stalled")
	}
	a.wantComingsAndGoings("")
}

func TestADetourComesBeforeRejoining(t *testing.T) {
	w := newWorld(t, 1, Config{})
	a := w.withDetour(&player.RejoinPolicy{Silence: 1500 * time.Millisecond, GiveUp: time.Minute})
	a.setLink(severedLink)
	w.await("the stall", 2500*time.Millisecond, func() bool { return a.Stalled(w.now) })
	w.run(2500 * time.Millisecond)
	a.wantComingsAndGoings("")
	w.run(time.Second)
	a.wantComingsAndGoings("left timeout")
}

func TestAClientRefusesWhatNeedsSeatsWithoutThem(t *testing.T) {
	w := newWorld(t, 1, Config{})
	a := w.connect(goodLink, player.Config{Without: session.FeatureSeats})
	a.mustBeRefused(&codec.Control{Op: codec.OpJoin, Seat: "ticket"}, codec.Unsupported)
	a.must(&codec.Control{Op: codec.OpJoin, Room: "r", Rejoin: true})
	b := w.members("r", 1, goodLink)[0]
	for _, options := range []codec.RoomOptions{{PinnedHost: true}, {SeatTimeoutMillis: 5000}} {
		a.mustBeRefused(&codec.Control{Op: codec.OpJoin, Room: "other", Options: &options}, codec.Unsupported)
	}
	first, second := codec.StateID{Origin: 1, Key: 1}, codec.StateID{Origin: 1, Key: 2}
	if err := a.SetState(first, nil, &codec.StateOptions{HostOwned: true}); !errors.Is(err, codec.Unsupported) {
		t.Fatalf("a host-owned entry got %v", err)
	}
	if err := a.SetState(first, []byte("before"), nil); err != nil {
		t.Fatal(err)
	}
	a.mustBeRefused(player.DeleteStates([]codec.StateID{first}), codec.Unsupported)
	a.setState(second.Key, []byte("after"), nil)
	w.run(time.Second)
	if view := b.view(); view[first] != "before" || view[second] != "after" {
		t.Fatalf("the writes around the refusal left %v", view)
	}
}

func TestNoWriteCrossesTheDeletionOfManyEntries(t *testing.T) {
	const count = 600
	for seed := range uint64(10) {
		w := newWorld(t, seed, Config{})
		members := w.members("r", 2, goodLink)
		a, b := members[0], members[1]
		a.setLink(netsim.Conditions{Delay: goodLink.Delay, Loss: 0.2, Reorder: 0.3, Jitter: 20 * time.Millisecond})
		var ids []codec.StateID
		for key := range uint32(count) {
			ids = append(ids, codec.StateID{Origin: 1, Key: key})
			if err := a.SetState(ids[key], make([]byte, 50), nil); err != nil {
				t.Fatal(err)
			}
		}
		deleted := a.ask(player.DeleteStates(ids))
		a.setState(7, []byte("again"), nil)
		w.run(10 * time.Second)
		if view := b.view(); !deleted.done || deleted.err != nil || len(view) != 1 || view[ids[7]] != "again" {
			t.Fatalf("seed %d: %v, and %d entries are left", seed, deleted.err, len(view))
		}
	}
}

func TestAHostAtItsOwnLimitCreatesInheritedEntriesAgain(t *testing.T) {
	const limit = 4
	w := newWorld(t, 1, Config{MaxStateKeys: limit})
	members := w.members("r", 3, goodLink)
	first, heir, observer := members[0], members[1], members[2]
	var inherited []codec.StateID
	for key := range uint32(limit) {
		first.setState(key, []byte("orc"), &codec.StateOptions{HostOwned: true})
		heir.setState(key, []byte("own"), &codec.StateOptions{Keep: true})
		inherited = append(inherited, codec.StateID{Origin: first.id(), Key: key})
	}
	first.must(&codec.Control{Op: codec.OpLeave})
	w.run(time.Second)
	heir.must(player.DeleteStates(inherited))
	for n := range 3 * session.ReplayWindow { // until the heir's client has forgotten them
		observer.setState(0, fmt.Append(nil, n), nil)
		w.run(50 * time.Millisecond)
	}
	for _, id := range inherited {
		if err := heir.SetState(id, []byte("again"), &codec.StateOptions{HostOwned: true}); err != nil {
			t.Fatal(err)
		}
	}
	heir.flush()
	w.run(time.Second)
	if view := observer.view(); view[inherited[limit-1]] != "again" {
		t.Fatalf("the state is %v", view)
	}
}
