package main

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay"
)

// joinEvent is a line of join's JSON.
type joinEvent struct {
	Event, Seat, Code, Data, Reason string
	ID, From, Origin                codec.MemberID
	Rejoined                        bool
}

// await skips to an event of that name.
func (w *joinWatcher) await(t *testing.T, name string) joinEvent {
	t.Helper()
	for {
		var event joinEvent
		line, err := w.lines.ReadBytes('\n')
		if err == nil {
			err = json.Unmarshal(line, &event)
		}
		if err != nil {
			t.Fatalf("waiting for %s: %v", name, err)
		}
		if event.Event == name {
			return event
		}
	}
}

// writeAndSee types a line, and waits until the observer has it as that entry of that owner.
func (w *joinWatcher) writeAndSee(t *testing.T, observer *joinWatcher, text string, origin, owner codec.MemberID) {
	t.Helper()
	fmt.Fprintln(w.input, text)
	event := observer.await(t, "state")
	for event.Data != text {
		event = observer.await(t, "state")
	}
	if event.Origin != origin || event.From != owner {
		t.Fatalf("got %+v, want the origin %d and the owner %d", event, origin, owner)
	}
}

func (w *joinWatcher) kill(t *testing.T) {
	t.Helper()
	if err := w.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	_ = w.Wait() // it was killed
}

func TestAKilledJoinIsBackInItsFullRoom(t *testing.T) {
	t.Parallel()
	server := startToolRelay(t, relay.Config{MaxRoomSize: 2, Hooks: relay.Hooks{OnConnect: func(_ context.Context, r *relay.ConnectRequest) error {
		r.User = r.Token
		return nil
	}}})
	observer := watchJoin(t, server, "r", "--json").want(t, joinedFirst)
	asBo := func(args ...string) *joinWatcher {
		return watchJoin(t, server, append(args, "--json", "--mode", "state", "--token", "bo")...)
	}
	bo := asBo("r", "--rejoin")
	joined := bo.await(t, "joined")
	if code := server.Rooms()[0].Info().Code; joined.Code != code {
		t.Errorf("got %+v, want the code %s", joined, code)
	}
	firstTicket := joined.Seat
	bo.writeAndSee(t, observer, "x=3", 2, 2)

	for _, args := range []func() []string{
		func() []string { return []string{"--seat", joined.Seat} },
		func() []string { return []string{"r", "--seat", joined.Seat} },
		func() []string { return []string{"r", "--rejoin"} },
	} {
		bo.kill(t)
		bo = asBo(args()...)
		joined = bo.await(t, "joined")
		if own := bo.await(t, "state"); joined.ID != 2 || own.From != 2 || own.Data != "x=3" {
			t.Fatalf("%v: got %+v and %+v", bo.Args, joined, own)
		}
		if back := observer.await(t, "peer_back"); back.ID != 2 || !back.Rejoined {
			t.Fatalf("the other member got %+v", back)
		}
	}
	bo.writeAndSee(t, observer, "x=4", 2, 2)
	asBo("--seat", firstTicket).want(t, `{"event":"closed","reason":"seat_not_found"}`).wantExit(t, 1)
}

func TestTheNextHostWritesTheHostOwnedEntry(t *testing.T) {
	t.Parallel()
	server := startToolRelay(t, relay.Config{})
	var members [3]*joinWatcher
	for i := range members {
		members[i] = watchJoin(t, server, "r", "--json", "--mode", "state", "--host-owned")
		members[i].await(t, "joined")
	}
	first, second, observer := members[0], members[1], members[2]
	first.writeAndSee(t, observer, "orc=1", 1, 1)
	second.writeAndSee(t, observer, "a guest's goes to the host", 2, 1)
	first.writeAndSee(t, observer, "orc=2", 1, 1)
	first.kill(t)
	second.await(t, "host_changed")
	second.writeAndSee(t, observer, "orc=3", 1, 2)
}

func TestTheNextHostLeavesAnOrdinaryEntryAlone(t *testing.T) {
	t.Parallel()
	server := startToolRelay(t, relay.Config{})
	first := watchJoin(t, server, "r", "--json", "--mode", "state").want(t, joinedFirst)
	second := watchJoin(t, server, "r", "--json", "--mode", "state", "--host-owned").want(t, joinedSecond)
	observer := watchJoin(t, server, "r", "--json")
	first.writeAndSee(t, observer, "x=3", 1, 1)
	first.kill(t)
	second.await(t, "host_changed")
	second.writeAndSee(t, observer, "orc=1", 2, 2)
}

func TestJoinSetsTheRoomOptionsOfSeats(t *testing.T) {
	t.Parallel()
	server := startToolRelay(t, relay.Config{})
	watchJoin(t, server, "r", "--json", "--pinned-host", "--seat-timeout", "20s").want(t, joinedFirst)
	if info := server.Rooms()[0].Info(); !info.PinnedHost || info.SeatTimeoutMillis != 20_000 {
		t.Errorf("the room is %+v", info)
	}
}

func TestJoinWithAutoRejoinOutlivesItsRelay(t *testing.T) {
	t.Parallel()
	first, second := startToolRelay(t, relay.Config{}), startToolRelay(t, relay.Config{})
	observer := watchJoin(t, second, "r", "--json").want(t, joinedFirst)
	a := watchJoinAt(t, first.URL()+","+second.URL(), "r", "--json", "--auto-rejoin").want(t, joinedFirst)
	first.Close()
	a.want(t, `{"event":"rejoining","reason":"shutdown"}`)
	fmt.Fprintln(a.input, "typed meanwhile")
	a.input.Close()
	observer.want(t, joinedByNameless, joinMessageLine("typed meanwhile"), leftBySecond)
	a.want(t, joinedSecond).wantExit(t, 0)
}
