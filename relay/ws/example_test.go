package ws_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/tickrelay/tickrelay/client"
	"github.com/tickrelay/tickrelay/relay"
	"github.com/tickrelay/tickrelay/relay/ws"
)

func Example() {
	server, err := relay.Listen(relay.Config{Address: "127.0.0.1:0"})
	if err != nil {
		log.Fatal(err)
	}
	handler, err := ws.New(server, ws.Config{Origins: []string{"https://game.example"}})
	if err != nil {
		log.Fatal(err)
	}
	defer handler.Close()
	defer server.Close() // first, so that clients get their reliable data
	go func() { _ = server.Serve(context.Background()) }()

	mux := http.NewServeMux()
	mux.Handle("/play", handler)
	web := httptest.NewServer(mux)
	defer web.Close()

	c, err := client.Connect("ws://"+web.Listener.Addr().String()+"/play", client.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()
	err = c.Join(client.JoinRequest{Room: "lobby"}).Wait(context.Background())
	fmt.Println(c.Room().Name, err)
	// Output: lobby <nil>
}
