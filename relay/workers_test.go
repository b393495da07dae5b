package relay_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/tickrelay/tickrelay/client"
	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay"
)

// Each pair of players moves from room to room, and so from one worker's sockets to another's.
func TestManyWorkersServeSessionsThatMoveBetweenThem(t *testing.T) {
	for _, workers := range []int{4, 8, 16} {
		t.Run(fmt.Sprint(workers), func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			server, err := relay.Listen(relay.Config{Address: "127.0.0.1:0", Workers: workers})
			if err != nil {
				t.Fatal(err)
			}
			go server.Serve(ctx) //nolint:errcheck // the players would fail
			defer server.Close()

			results := make(chan error)
			for pair := range workers {
				go func() { results <- playInRooms(ctx, server.URL(), pair) }()
			}
			for range workers {
				if err := <-results; err != nil {
					t.Error(err)
				}
			}
		})
	}
}

func playInRooms(ctx context.Context, url string, pair int) error {
	var players [2]*client.Client
	for i := range players {
		c, err := client.Dial(ctx, url, client.Config{})
		if err != nil {
			return err
		}
		defer c.Close()
		players[i] = c
	}
	for round := range 3 {
		for _, c := range players {
			if err := c.Join(client.JoinRequest{Room: fmt.Sprint(pair, "-", round)}).Wait(ctx); err != nil {
				return err
			}
		}
		if err := passMessages(ctx, players[0], players[1]); err != nil {
			return err
		}
	}
	return nil
}

func passMessages(ctx context.Context, from, to *client.Client) error {
	const count = 20
	for i := range byte(count) {
		if err := from.Send(ctx, codec.Message{Data: []byte{i}, Mode: codec.Ordered, Urgent: i%7 == 0}); err != nil {
			return err
		}
		time.Sleep(time.Millisecond)
	}
	for next := byte(0); next < count; {
		event, err := to.Next(ctx)
		switch {
		case err != nil:
			return err
		case event.Type != client.Message:
		case event.Data[0] != next:
			return fmt.Errorf("got message %d, want %d", event.Data[0], next)
		default:
			next++
		}
	}
	return nil
}
