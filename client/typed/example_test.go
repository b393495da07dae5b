package typed_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/tickrelay/tickrelay/client"
	"github.com/tickrelay/tickrelay/client/typed"
	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay"
)

type Chat struct {
	Text string `msgpack:"text"`
}

type Shot struct {
	Angle float64 `msgpack:"angle"`
}

func (s Shot) Validate() error {
	if s.Angle >= 0 && s.Angle < 360 { // false for NaN too
		return nil
	}
	return errors.New("angle out of range")
}

var actions = typed.NewChannel[any](1, codec.Ordered, typed.Tag[Chat]("chat"), typed.Tag[Shot]("shot"))

func ExampleNewChannel() {
	message, _ := actions.Message(Shot{Angle: 90})

	switch action, _ := actions.Decode(message.Data); action := action.(type) {
	case Chat:
		fmt.Println("said", action.Text)
	case Shot:
		fmt.Println("shot at", action.Angle)
	default: // malformed, invalid or unknown
	}
	// Output: shot at 90
}

// A client and a relay's hook share one description of a channel.
func Example() {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	chat := typed.NewChannel[Chat](0, codec.Ordered)

	server, err := relay.Listen(relay.Config{Address: "127.0.0.1:0", Hooks: relay.Hooks{
		OnMessage: func(room *relay.Room, _ relay.Member, message *codec.Message) bool {
			said, err := chat.Decode(message.Data)
			return err == nil && chat.Send(room.Send, Chat{strings.ToUpper(said.Text)}) == nil
		},
	}})
	check(err)
	go func() { check(server.Serve(ctx)) }()
	defer server.Close()

	c, err := client.Dial(ctx, server.URL(), client.Config{})
	check(err)
	defer c.Close()
	check(c.Join(client.JoinRequest{Room: "canyon"}).Wait(ctx))
	check(chat.Send(c.TrySend, Chat{"hello"}))
	c.Flush()
	for {
		event, err := c.Next(ctx)
		check(err)
		if event.Type == client.Message && event.Channel == chat.Number() {
			fmt.Println(chat.Decode(event.Data))
			return
		}
	}
	// Output: {HELLO} <nil>
}
