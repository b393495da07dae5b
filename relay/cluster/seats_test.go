package cluster_test

import (
	"testing"
	"time"

	"github.com/tickrelay/tickrelay/client"
	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay"
)

func TestATicketLeadsToItsNode(t *testing.T) {
	c := newCluster(t, 2, 0)
	c.open(c.nodes[0], relay.RoomSpec{Name: "arena", Options: codec.RoomOptions{Capacity: 1}})
	first := c.join(c.nodes[0], client.JoinRequest{Room: "arena"}).Room()
	again := c.join(c.nodes[1], client.JoinRequest{Seat: first.Seat})
	if room := again.Room(); room.Self != first.Self || room.Instance != first.Instance || again.RelayKey() != c.nodes[0].PublicKey() {
		t.Errorf("the ticket led to %+v", room)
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
