package main

import (
	"context"
	"encoding/binary"
	"testing"
	"time"

	"github.com/tickrelay/tickrelay/client"
	"github.com/tickrelay/tickrelay/codec"
)

func TestTheServerMovesPlayersAndPassesOnlyChatAndVoice(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	server, err := listen("127.0.0.1:0")
	check(err)
	go func() { report(server.Serve(ctx)) }()
	defer server.Close()
	join := func() *client.Client {
		c, err := client.Dial(ctx, server.URL(), client.Config{})
		check(err)
		t.Cleanup(func() { _ = c.Close() })
		check(c.Join(client.JoinRequest{Room: "race"}).Wait(ctx))
		return c
	}
	watcher, runner := join(), join()
	check(runner.Send(ctx, codec.Message{Channel: eventChannel, Mode: codec.Ordered, Data: []byte("I win")}))
	check(runner.Send(ctx, codec.Message{Channel: chatChannel, Mode: codec.Ordered, Data: []byte("watch this")}))
	check(runner.Send(ctx, codec.Message{Channel: inputChannel, Mode: codec.Ordered, Data: []byte{100, 0}}))

	want := map[uint8]string{eventChannel: "player 2 scores", chatChannel: "watch this", voiceChannel: "hum"}
	var furthest uint32
	for heard := map[uint8]bool{}; len(heard) < len(want); {
		e, err := watcher.Next(ctx)
		check(err)
		switch {
		case e.Type == client.State && e.ID == position(2):
			furthest = max(furthest, binary.LittleEndian.Uint32(e.Data))
			check(runner.Send(ctx, codec.Message{Channel: voiceChannel, Data: []byte("hum")}))
		case e.Type == client.Message:
			if heard[e.Channel] = true; string(e.Data) != want[e.Channel] {
				t.Fatalf("got %q on channel %d", e.Data, e.Channel)
			}
		}
	}
	if furthest == 0 || furthest >= finishLine {
		t.Errorf("the runner was seen as far as %d", furthest)
	}
	check(runner.Leave().Wait(ctx))
	for e := (client.Event{}); e.Type != client.StateRemoved; {
		e, err = watcher.Next(ctx)
		check(err)
	}
}
