package client_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tickrelay/tickrelay/client"
	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay"
)

// shortSilence is twice the time between keepalives.
const shortSilence = 2 * time.Second

func TestATicketReclaimsTheSeatAndItsEntries(t *testing.T) {
	t.Parallel()
	server, ctx := startRelay(t, relay.Config{}), patience(t)
	a, b := member(t, server, client.Config{}), member(t, server, client.Config{})
	own := codec.StateID{Origin: 1, Key: 3}
	check(t, a.Subscribe(8, 0, 2, 5).Wait(ctx))
	check(t, a.Unsubscribe(5).Wait(ctx))
	check(t, a.SetState(own.Key, []byte("mine")))
	next(t, b, client.State)
	before := a.Room()

	again := connect(t, server.URL(), client.Config{})
	check(t, again.Join(client.JoinRequest{Seat: before.Seat}).Wait(ctx))
	joined, after := next(t, again, client.Joined), again.Room()
	if joined.From != 1 || !joined.Rejoined || joined.Seat != after.Seat || joined.Seat == before.Seat {
		t.Errorf("got %+v", joined)
	}
	for _, groups := range [][]codec.Group{before.Groups, after.Groups} {
		if !slices.Equal(groups, []codec.Group{2, 8}) {
			t.Errorf("the groups are %v", groups)
		}
	}
	if e := next(t, again, client.State); e.ID != own || !next(t, b, client.MemberBack).Rejoined {
		t.Errorf("got %+v, or the others were not told", e)
	}
	check(t, again.DeleteStates([]codec.StateID{own, {Origin: 1, Key: 4}}).Wait(ctx))
	next(t, b, client.StateRemoved)
	eventually(t, "the old session to end", func() bool { return a.Err() != nil })
	wantError(t, a.Err(), codec.Replaced)
}

func TestAutoRejoinGoesOnToAnotherRelay(t *testing.T) {
	t.Parallel()
	first, second := startRelay(t, relay.Config{}), startRelay(t, relay.Config{})
	a := memberAt(t, first.URL()+","+serveWebSocket(t, second), client.Config{AutoRejoin: true})
	first.Close()
	wantError(t, next(t, a, client.Left).Reason, codec.Shutdown)
	next(t, a, client.Connected)
	if next(t, a, client.Joined).Rejoined {
		t.Error("a new member counts as rejoined")
	}
	b := member(t, second, client.Config{})
	say(t, a, "still here")
	hear(t, b, "still here")
}

func TestARejoinerReclaimsItsSeatAndBringsItsStateUpToDate(t *testing.T) {
	t.Parallel()
	var network firewall
	server, ctx := startRelay(t, relay.Config{}), patience(t)
	b := member(t, server, client.Config{})
	r, err := client.JoinWithRejoin(ctx, client.RejoinConfig{
		Address: server.URL(), Client: client.Config{Dial: network.dial}, Join: client.JoinRequest{Room: "x"}, Silence: shortSilence,
	})
	check(t, err)
	defer r.Close()
	const changed, deletedUnderWay, deletedBetween = 1, 2, 3
	for _, key := range []uint32{changed, deletedUnderWay, deletedBetween} {
		check(t, r.SetState(key, []byte("old")))
		next(t, b, client.State)
	}

	network.blockUDP(true)
	wantError(t, r.DeleteState(deletedUnderWay).Wait(ctx), codec.Timeout)
	between := r.Client()
	wantError(t, between.Err(), codec.Timeout)
	wantError(t, between.Leave().Wait(ctx), codec.Timeout)
	check(t, between.Close())
	wantError(t, r.DeleteState(deletedBetween).Wait(ctx), codec.Timeout)
	check(t, r.SetState(changed, []byte("new")))
	network.blockUDP(false)

	for missing := map[uint32]bool{changed: true, deletedUnderWay: true, deletedBetween: true}; len(missing) > 0; {
		e, err := b.Next(ctx)
		check(t, err)
		if e.Type == client.MemberLeft || e.Type == client.MemberJoined {
			t.Fatalf("got %+v", e)
		}
		if e.Type == client.StateRemoved && e.ID.Key != changed || string(e.Data) == "new" {
			delete(missing, e.ID.Key)
		}
	}
	if self := r.Client().Self(); self != 2 {
		t.Errorf("it is member %d", self)
	}
}

func TestARejoinerRetriesItsFirstJoin(t *testing.T) {
	t.Parallel()
	var asked atomic.Int64
	server := startRelay(t, relay.Config{Hooks: relay.Hooks{OnJoin: func(_ context.Context, room *relay.Room, _ *relay.Session, _ []byte) error {
		switch {
		case room.Name() == "private":
			return codec.Refused
		case asked.Add(1) < 3:
			return codec.TryAgain
		}
		return nil
	}}})
	r, err := client.JoinWithRejoin(patience(t), client.RejoinConfig{Address: server.URL(), Join: client.JoinRequest{Room: "x"}})
	check(t, err)
	defer r.Close()
	if events := r.Poll(nil); len(events) < 2 || events[0].Type != client.Connected || events[1].Type != client.Joined {
		t.Errorf("got %+v", events)
	}
	_, err = client.JoinWithRejoin(patience(t), client.RejoinConfig{Address: server.URL(), Join: client.JoinRequest{Room: "private"}})
	wantError(t, err, codec.Refused)
}

func TestARejoinerThatIsRefusedBeginsNoSession(t *testing.T) {
	t.Parallel()
	first := startRelay(t, relay.Config{})
	second := startRelay(t, relay.Config{ServerRoomsOnly: true})
	r, err := client.JoinWithRejoin(patience(t), client.RejoinConfig{Address: first.URL() + "," + second.URL(), Join: client.JoinRequest{Room: "x"}})
	check(t, err)
	defer r.Close()
	first.Close()
	eventually(t, "the end", func() bool { return errors.Is(r.SetState(0, nil), codec.RoomNotFound) })
	if events := r.Poll(nil); events[len(events)-2].Type != client.Left || events[len(events)-1].Type != client.Closed {
		t.Errorf("got %+v", events)
	}
}
