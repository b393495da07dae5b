package cluster_test

import (
	"context"
	"log"

	"github.com/nats-io/nats.go"

	"github.com/tickrelay/tickrelay/client"
	"github.com/tickrelay/tickrelay/relay"
	"github.com/tickrelay/tickrelay/relay/cluster"
)

func ExampleJoin() {
	ctx := context.Background()
	server, err := relay.Listen(relay.Config{Node: "relay1.example.com:7777"})
	if err != nil {
		log.Fatal(err)
	}
	node, err := cluster.Join(ctx, server, cluster.Config{
		URL:       "tls://nats.example.com:4222",
		NATS:      []nats.Option{nats.UserCredentials("relay.creds")},
		Advertise: "relay1.example.com:7777",
	})
	if err != nil {
		log.Fatal(err)
	}
	defer node.Close()
	log.Print(server.Serve(ctx))
}

func Example_rejoin() {
	ctx := context.Background()
	player, err := client.JoinWithRejoin(ctx, client.RejoinConfig{
		Address: "relay1.example.com:7777,relay2.example.com:7777",
		Join:    client.JoinRequest{Room: "arena"},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer player.Close()
	err = player.SetState(0, []byte("x=3")) // written again after each rejoin
	for err == nil {
		var event client.Event
		if event, err = player.Next(ctx); event.Type == client.Joined {
			log.Print("forget the old members; I am now ", event.From)
		}
	}
}
