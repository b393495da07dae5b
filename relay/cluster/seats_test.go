package cluster_test

import (
	"context"
	"testing"
	"time"

	"github.com/tickrelay/tickrelay/client"
	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay"
)

func TestAReclaimLeadsToTheSeatsNode(t *testing.T) {
	c := newCluster(t, 0, 0)
	signedIn := relay.Config{Hooks: relay.Hooks{OnConnect: func(_ context.Context, r *relay.ConnectRequest) error {
		r.User = "ann"
		return nil
	}}}
	home, other := c.addNode(signedIn), c.addNode(signedIn)
	c.open(home, relay.RoomSpec{Name: "arena", Options: codec.RoomOptions{Capacity: 1}})
	first := c.join(home, client.JoinRequest{Room: "arena"}).Room()
	for _, request := range []client.JoinRequest{{Seat: first.Seat}, {Room: "arena", Rejoin: true}} {
		again := c.join(other, request)
		if room := again.Room(); room.Self != first.Self || room.Instance != first.Instance || again.RelayKey() != home.PublicKey() {
			t.Errorf("%+v led to %+v", request, room)
		}
	}
}

func TestAutoRejoinFindsItsSeatThroughAnotherNode(t *testing.T) {
	c := newCluster(t, 2, 0)
	c.open(c.nodes[0], relay.RoomSpec{Name: "arena", Options: codec.RoomOptions{Capacity: 1}})
	player, err := c.ask(c.nodes[1], client.Config{AutoRejoin: true, RejoinSilence: 2 * time.Second}, client.JoinRequest{Room: "arena"})
	c.must(err)
	before := player.Room()
	c.must(player.SetConditions(client.Conditions{Loss: 1}))
	c.eventually("the session was lost", func() bool { return player.Self() == 0 })
	player.Poll(nil)
	c.must(player.SetConditions(client.Conditions{}))
	var event client.Event
	for event.Type != client.Joined {
		event, err = player.Next(c.ctx)
		c.must(err)
	}
	if !event.Rejoined || event.From != before.Self || player.Room().Instance != before.Instance {
		t.Errorf("it came back with %+v", event)
	}
}
