// Command players is the load of `make bench` where a swarm will not do: ordinary clients, each with its
// own goroutines and timers, as separate games would have.
//
// Once all have connected, it answers each line on standard input with the number of messages that they
// have received. It leaves when the input ends, and fails if any player was disconnected.
package main

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"sync/atomic"
	"time"
)

const (
	roomName = "bench"
	// lifetime ends a run whose caller has hung.
	lifetime = 2 * time.Minute
)

var (
	kind    = flag.String("kind", "udp", "udp or browser, which play in one room; or idle, which only connect")
	address = flag.String("addr", "", "the relay; a ws:// address for browsers")
	count   = flag.Int("count", 8, "players")
	hz      = flag.Int("hz", 30, "messages a second from each player")
	payload = flag.Int("payload", 32, "bytes in a message")
)

// player is one client of the relay.
type player interface {
	// receive counts messages until the session ends, and says why it did.
	receive(ctx context.Context, messages *atomic.Int64) error
	send(ctx context.Context, data []byte) error
	Close() error
}

var dialers = map[string]func(ctx context.Context, address string) (player, error){
	"udp":     joinOverUDP,
	"browser": joinAsBrowser,
	"idle":    connectIdle,
}

func main() {
	log.SetFlags(0)
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal("players: ", err)
	}
}

func run() error {
	dial, known := dialers[*kind]
	if !known {
		return fmt.Errorf("unknown kind %q (use udp, browser or idle)", *kind)
	}
	limited, release := context.WithTimeout(context.Background(), lifetime)
	defer release()
	ctx, fail := context.WithCancelCause(limited)
	defer fail(nil)

	var messages atomic.Int64
	for range *count {
		p, err := dial(ctx, *address)
		if err != nil {
			return err
		}
		defer p.Close()
		go func() { fail(p.receive(ctx, &messages)) }()
		if *kind != "idle" {
			go func() { fail(sendEachTick(ctx, p)) }()
		}
	}

	inputEnded := make(chan error, 1)
	go func() { inputEnded <- answer(&messages) }()
	select {
	case err := <-inputEnded:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// sendEachTick sends at a phase of its own, until that fails.
func sendEachTick(ctx context.Context, p player) error {
	period := time.Second / time.Duration(*hz)
	data := make([]byte, *payload)
	time.Sleep(rand.N(period))
	ticks := time.Tick(period)
	for {
		<-ticks
		if err := p.send(ctx, data); err != nil {
			return err
		}
	}
}

func answer(messages *atomic.Int64) error {
	questions := bufio.NewScanner(os.Stdin)
	for questions.Scan() {
		fmt.Println(messages.Load())
	}
	return questions.Err()
}
