package client_test

import (
	"testing"

	"github.com/tickrelay/tickrelay/client"
	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay"
)

func TestEachRequestReachesTheRoom(t *testing.T) {
	server, ctx := startRelay(t, relay.Config{}), patience(t)
	a, b := member(t, server, client.Config{}), member(t, server, client.Config{})
	ball := codec.StateID{Origin: 1, Key: 4}
	wantOwner := func(c *client.Client, owner codec.MemberID) {
		t.Helper()
		if e := next(t, c, client.State); e.ID != ball || e.From != owner || string(e.Data) != "ball" {
			t.Fatalf("got %+v, want the ball of member %d", e, owner)
		}
	}
	check(t, b.Subscribe(3).Wait(ctx))
	check(t, a.WriteState(ball, []byte("ball"), &codec.StateOptions{Group: 3, Claimable: true}))
	wantOwner(b, 1)
	check(t, b.ClaimState(ball, 1).Wait(ctx))
	wantOwner(b, 2)
	check(t, b.GiveState(ball, 1).Wait(ctx))
	wantOwner(b, 1)
	check(t, b.Unsubscribe(3).Wait(ctx))
	if e := next(t, b, client.StateRemoved); e.ID != ball || !e.Hidden {
		t.Errorf("got %+v", e)
	}
	check(t, a.DeleteState(ball).Wait(ctx))
	wantError(t, b.ClaimState(ball, 1).Wait(ctx), codec.StateNotFound)

	check(t, a.SetMemberProperties(2, codec.Properties{"team": "red"}, nil).Wait(ctx))
	check(t, a.Configure(codec.RoomChange{Capacity: new(5)}).Wait(ctx))
	check(t, a.SetHost(2).Wait(ctx))
	listing := b.List(client.ListRequest{})
	check(t, listing.Wait(ctx))
	next(t, b, client.HostChanged)
	if rooms, _ := listing.Page(); len(rooms) != 1 || rooms[0].Capacity != 5 || b.Room().Roster[1].Properties["team"] != "red" {
		t.Errorf("listed %+v, and the room is %+v", rooms, b.Room())
	}
	check(t, b.Kick(1, "rest").Wait(ctx))
	if e := next(t, a, client.Left); e.Reason != codec.Kicked || e.Detail != "rest" {
		t.Errorf("got %+v", e)
	}
	check(t, a.Join(client.JoinRequest{Code: b.Room().Code}).Wait(ctx))
	check(t, b.Ban(a.Self(), "").Wait(ctx))
	wantError(t, next(t, a, client.Left).Reason, codec.Banned)
}
