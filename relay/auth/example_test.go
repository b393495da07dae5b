package auth_test

import (
	"context"
	"log"

	"github.com/tickrelay/tickrelay/relay"
	"github.com/tickrelay/tickrelay/relay/auth"
)

func ExampleHook() {
	key, err := auth.LoadKey("token.key.pub")
	if err != nil {
		log.Fatal(err)
	}
	signIn, err := auth.Hook("my-game", key)
	if err != nil {
		log.Fatal(err)
	}
	server, err := relay.Listen(relay.Config{Hooks: relay.Hooks{OnConnect: signIn}})
	if err != nil {
		log.Fatal(err)
	}
	log.Print(server.Serve(context.Background()))
}
