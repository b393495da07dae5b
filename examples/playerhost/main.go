// Command playerhost is a game in which one player's own process runs the relay. The game is a chat.
//
//	go run ./examples/playerhost -name ann
//	go run ./examples/playerhost -name bob -join tickrelay://KEY@ADDRESS:7777
//
// There is no NAT traversal: for friends beyond the local network, the hosting player must forward the
// UDP port on their router. The game ends when that player quits.
package main

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/tickrelay/tickrelay/client"
	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay"
)

func main() {
	name := flag.String("name", "player", "your name")
	listen := flag.String("listen", ":7777", "UDP address to host on")
	join := flag.String("join", "", "address of a friend's game, in place of hosting")
	flag.Parse()
	run, address := host, *listen
	if *join != "" {
		run, address = play, *join
	}
	if err := run(context.Background(), address, *name, os.Stdin, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

// host runs a relay, and plays on it like everyone else.
func host(ctx context.Context, address, name string, input io.Reader, screen io.Writer) error {
	server, err := relay.Listen(relay.Config{Address: address, Workers: 1, MaxRooms: 1, MaxRoomSize: 8, MaxSessions: 32})
	if err != nil {
		return err
	}
	served := make(chan error, 1)
	go func() { served <- server.Serve(ctx) }()
	fmt.Fprintf(screen, "hosting at %s\n", server.URL())
	fmt.Fprintf(screen, "friends put your address in that; beyond your network, forward UDP port %d first\n", server.Addr().Port())
	err = play(ctx, server.URL(), name, input, screen)
	server.Close()
	return errors.Join(err, <-served)
}

// play sends each line of the input, and shows what the others do, until the input or the game ends.
func play(ctx context.Context, address, name string, input io.Reader, screen io.Writer) error {
	c, err := client.Dial(ctx, address, client.Config{Name: name, Game: "playerhost"})
	if err != nil {
		return err
	}
	defer c.Close()
	if err := c.Join(client.JoinRequest{Room: "game"}).Wait(ctx); err != nil {
		return err
	}
	go func() {
		defer c.Close()
		for lines := bufio.NewScanner(input); lines.Scan(); {
			if c.Send(ctx, codec.Message{Mode: codec.Ordered, Data: lines.Bytes()}) != nil {
				return // Next tells why
			}
		}
	}()
	for names := map[codec.MemberID]string{}; ; {
		switch e, err := c.Next(ctx); {
		case errors.Is(err, codec.Left):
			return nil
		case errors.Is(err, codec.Shutdown):
			fmt.Fprintln(screen, "the hosting player has quit")
			return nil
		case err != nil:
			return err
		case e.Type == client.MemberJoined:
			names[e.From] = e.Name
			fmt.Fprintf(screen, "%q is here\n", e.Name)
		case e.Type == client.MemberLeft:
			delete(names, e.From)
		case e.Type == client.Message:
			fmt.Fprintf(screen, "%q says %q\n", names[e.From], e.Data)
		}
	}
}
