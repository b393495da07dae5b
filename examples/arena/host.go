package main

import (
	"context"
	"log"

	"github.com/tickrelay/tickrelay/relay"
)

// startRelay runs a relay inside the game until it is closed. Players beyond the local network reach it
// only through a forwarded UDP port.
func startRelay(address string) (*relay.Server, error) {
	server, err := relay.Listen(relay.Config{Address: address})
	if err != nil {
		return nil, err
	}
	go func() {
		if err := server.Serve(context.Background()); err != nil {
			log.Println("the relay stopped:", err)
		}
	}()
	return server, nil
}
