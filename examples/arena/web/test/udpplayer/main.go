// Command udpplayer is the browser test's UDP client. An input line "move X" puts it at X, and any other is
// chat. It prints "pose ID X" and "chat ID TEXT" for what it receives.
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"

	"github.com/tickrelay/tickrelay/client"
	"github.com/tickrelay/tickrelay/client/typed"
	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/arena"
)

var chat = typed.NewChannel[arena.Chat](arena.ChatChannel, codec.Ordered)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func main() {
	ctx := context.Background()
	c := must(client.Dial(ctx, os.Args[1], client.Config{Name: "Udo", Game: arena.Game, Version: arena.Version}))
	check(c.Join(client.JoinRequest{Room: arena.Room}).Wait(ctx))
	pose := arena.Spawn(c.Self())
	check(c.SetState(arena.PoseKey, must(typed.Encode(pose))))
	fmt.Println("joined", c.Self())
	go report(ctx, c)
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); c.Flush() {
		if _, err := fmt.Sscanf(lines.Text(), "move %g", &pose.X); err == nil {
			check(c.SetState(arena.PoseKey, must(typed.Encode(pose))))
		} else {
			check(chat.Send(c.TrySend, arena.Chat{Text: lines.Text()}))
		}
	}
	check(c.Close())
}

func report(ctx context.Context, c *client.Client) {
	for {
		event, err := c.Next(ctx)
		if err != nil {
			return
		}
		switch event.Type {
		case client.State:
			fmt.Println("pose", event.From, must(typed.Decode[arena.Pose](event.Data)).X)
		case client.Message:
			fmt.Println("chat", event.From, must(chat.Decode(event.Data)).Text)
		}
	}
}
