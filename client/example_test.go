package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/tickrelay/tickrelay/client"
	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay"
)

// localRelay stands for a relay that runs elsewhere.
func localRelay() (address string, stop func()) {
	server, err := relay.Listen(relay.Config{Address: "127.0.0.1:0"})
	if err != nil {
		log.Fatal(err)
	}
	go server.Serve(context.Background()) //nolint:errcheck // the client would fail
	return server.URL(), server.Close
}

// A program that can block waits for each step.
func Example() {
	address, stop := localRelay()
	defer stop()

	ctx := context.Background()
	c, err := client.Dial(ctx, address, client.Config{Name: "ann"})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()
	if err := c.Join(client.JoinRequest{Room: "lobby"}).Wait(ctx); err != nil {
		log.Fatal(err)
	}
	hello := codec.Message{Data: []byte("hello"), Mode: codec.Ordered, To: codec.Target{Audience: codec.Everyone}}
	if err := c.Send(ctx, hello); err != nil {
		log.Fatal(err)
	}
	for {
		event, err := c.Next(ctx)
		if err != nil {
			log.Fatal(err)
		}
		if event.Type == client.Message {
			fmt.Printf("member %d says %s\n", event.From, event.Data)
			break
		}
	}
	// Output: member 1 says hello
}

// A game loop polls, updates and flushes once a frame, and never waits for the network.
func Example_gameLoop() {
	address, stop := localRelay()
	defer stop()

	c, err := client.Connect(address, client.Config{Name: "ann"})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()
	joining := c.Join(client.JoinRequest{Room: "arena"})
	var events []client.Event
	for range time.Tick(time.Second / 60) {
		if _, err = joining.Result(); err != nil {
			log.Fatal(err)
		}
		events = c.Poll(events[:0])
		for _, event := range events {
			switch event.Type {
			case client.Synced:
				err = c.TrySend(codec.Message{Data: []byte("ready"), Mode: codec.Ordered, To: codec.Target{Audience: codec.Host}})
			case client.Message:
				fmt.Printf("member %d is %s\n", event.From, event.Data)
				return
			case client.Closed:
				err = event.Reason
			}
		}
		if err == nil && c.Self() != 0 {
			err = c.SetState(0, []byte("x=3 y=4"))
		}
		if err != nil {
			log.Fatal(err)
		}
		c.Flush()
	}
	// Output: member 1 is ready
}

func ExampleClient_Join() {
	address, stop := localRelay()
	defer stop()
	ctx := context.Background()
	c, err := client.Dial(ctx, address, client.Config{Game: "karts", Version: "1.2"})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	err = c.Join(client.JoinRequest{
		How:     codec.QuickMatch,
		Filter:  codec.Properties{"map": "dunes"},
		Options: codec.RoomOptions{Capacity: 4},
	}).Wait(ctx)
	room := c.Room()
	fmt.Println(err, room.Members, "of", room.Capacity, "on", room.Properties["map"])

	for range 2 {
		err = c.SetRoomProperties(codec.Properties{"sword": "ann"}, codec.Properties{"sword": ""}).Wait(ctx)
		if errors.Is(err, codec.Conflict) {
			fmt.Println("the sword is taken")
		}
	}
	// Output:
	// <nil> 1 of 4 on dunes
	// the sword is taken
}

// A game that was started again returns to its seat.
func ExampleJoinRequest_seat() {
	const path = "seat.txt"
	ctx := context.Background()
	c, err := client.Connect("relay.example.com:7777,wss://relay.example.com/play", client.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	ticket, err := os.ReadFile(path)
	if err != nil {
		log.Fatal(err)
	}
	err = c.Join(client.JoinRequest{Seat: string(ticket)}).Wait(ctx)
	if errors.Is(err, codec.SeatNotFound) {
		err = c.Join(client.JoinRequest{Room: "arena"}).Wait(ctx)
	}
	for err == nil {
		var event client.Event
		event, err = c.Next(ctx)
		if event.Type == client.Joined {
			err = os.WriteFile(path, []byte(event.Seat), 0o600) // whoever has it can take the seat
		}
	}
	log.Print(err)
}

func ExampleClient_WriteState_hostOwned() {
	address, stop := localRelay()
	defer stop()
	ctx := context.Background()
	join := func() *client.Client {
		c, err := client.Dial(ctx, address, client.Config{})
		if err == nil {
			err = c.Join(client.JoinRequest{Room: "dungeon"}).Wait(ctx)
		}
		if err != nil {
			log.Fatal(err)
		}
		return c
	}
	c := join()
	heir := join()
	defer heir.Close()

	orc := []byte("orc")
	err := c.WriteState(codec.StateID{Origin: c.Self(), Key: 7}, orc, &codec.StateOptions{HostOwned: true})
	err = errors.Join(err, c.Close())
	for err == nil {
		var event client.Event
		event, err = heir.Next(ctx)
		if event.Type == client.State && event.From == heir.Self() {
			fmt.Printf("member %d has the %s of member %d\n", event.From, event.Data, event.ID.Origin)
			return
		}
	}
	log.Fatal(err)
	// Output: member 2 has the orc of member 1
}
