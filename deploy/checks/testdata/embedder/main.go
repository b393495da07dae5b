// Command embedder sends itself a message through a relay of its own.
package main

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/tickrelay/tickrelay/client"
	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay"
)

func main() {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	server, err := relay.Listen(relay.Config{Address: "127.0.0.1:0"})
	check(err)
	defer server.Close()
	go func() { check(server.Serve(ctx)) }()

	player, err := client.Dial(ctx, server.URL(), client.Config{})
	check(err)
	check(player.Join(client.JoinRequest{Room: "lobby"}).Wait(ctx))
	check(server.Room("", "lobby").Send(codec.Message{Mode: codec.Ordered, Data: []byte("hello")}))
	for {
		event, err := player.Next(ctx)
		check(err)
		if event.Type == client.Message {
			fmt.Println(string(event.Data))
			return
		}
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
