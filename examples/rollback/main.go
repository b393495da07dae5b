// Command rollback plays a match between two rollback peers, through a relay on loopback and over bad
// links. They exchange only input, stamped with its tick, and end in the same state.
//
//	go run ./examples/rollback -loss 0.2
package main

import (
	"context"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/tickrelay/tickrelay/client"
	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay"
)

const (
	tickRate = 60
	maxLead  = 12 // ticks that a peer runs on guesses before it waits
)

func main() {
	ticks := flag.Int("ticks", 300, "length of the match")
	loss := flag.Float64("loss", 0.1, "share of datagrams that each link loses")
	flag.Parse()
	peers, err := match(context.Background(), *ticks, client.Conditions{Loss: *loss, Delay: 15 * time.Millisecond, Jitter: 10 * time.Millisecond})
	if err != nil {
		log.Fatal(err)
	}
	for _, t := range peers {
		fmt.Printf("side %d: state %016x after %d ticks and %d rollbacks\n", t.side, t.present().checksum, len(t.local), t.rollbacks)
	}
}

func match(ctx context.Context, ticks int, link client.Conditions) (peers [2]*timeline, err error) {
	server, err := relay.Listen(relay.Config{Address: "127.0.0.1:0"})
	if err != nil {
		return peers, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var errs [3]error
	var serving, playing sync.WaitGroup
	serving.Go(func() { errs[2] = server.Serve(ctx) })
	for i := range peers {
		playing.Go(func() {
			if peers[i], errs[i] = play(ctx, server.URL(), ticks, link); errs[i] != nil {
				cancel()
			}
		})
	}
	playing.Wait()
	cancel()
	serving.Wait()
	return peers, errors.Join(errs[:]...)
}

// play is one peer.
func play(ctx context.Context, address string, ticks int, link client.Conditions) (*timeline, error) {
	c, err := client.Dial(ctx, address, client.Config{Conditions: link})
	if err != nil {
		return nil, err
	}
	defer c.Close()
	err = c.Join(client.JoinRequest{How: codec.QuickMatch, Options: codec.RoomOptions{Capacity: 2, TickRate: tickRate}}).Wait(ctx)
	var opponent client.Event
	for err == nil && opponent.Type != client.MemberJoined {
		opponent, err = c.Next(ctx)
	}
	if err != nil {
		return nil, err
	}
	t := newTimeline(0)
	if c.Self() > opponent.From {
		t.side = 1
	}

	frames := time.NewTicker(time.Second / tickRate)
	defer frames.Stop()
	var events []client.Event
	for confirmed := 0; ; <-frames.C { // how many of our inputs the other side has
		events = c.Poll(events[:0])
		for _, e := range events {
			if e.Type == client.Message && len(e.Data) >= 8 {
				confirmed = max(confirmed, min(int(binary.LittleEndian.Uint32(e.Data)), len(t.local)))
				t.learn(int(binary.LittleEndian.Uint32(e.Data[4:])), e.Data[8:])
			} else if e.Type == client.MemberLeft && len(t.remote) < ticks {
				return nil, fmt.Errorf("the other side left: %w", e.Reason)
			}
		}
		if len(t.local) < min(ticks, len(t.remote)+maxLead) {
			t.local = append(t.local, readController(t.local))
		}
		t.catchUp()

		// Each message repeats the unconfirmed inputs, so that the next frame makes up for a loss.
		data := binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(nil, uint32(len(t.remote))), uint32(confirmed))
		message := codec.Message{Data: append(data, t.local[confirmed:]...), Urgent: true}
		if len(t.local) == ticks && len(t.remote) >= ticks {
			message.Mode = codec.Reliable // no frame follows this one
			return t, errors.Join(c.Send(ctx, message), c.Leave().Wait(ctx))
		}
		if err := errors.Join(c.TrySend(message), ctx.Err()); err != nil {
			return nil, err
		}
		c.Flush()
	}
}

// readController stands for a player, who mostly holds the same button.
func readController(earlier []byte) byte {
	if len(earlier)%6 == 0 {
		return byte(rand.IntN(256))
	}
	return earlier[len(earlier)-1]
}
