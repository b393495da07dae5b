//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"syscall"
	"time"
)

const (
	// patience bounds each wait for something that takes a second or two on an idle machine.
	patience = 20 * time.Second
	// seatTimeout is the relay's default. The disturbed game lasts until the killed host has lost its seat.
	seatTimeout = 30 * time.Second
	calmLength  = 20 * time.Second
)

// game is one run, from starting the relay to draining it.
type game struct {
	cast
	paths     programs
	disturbed bool
	began     time.Time
	wake      func() // lets the sleeper read again
	failed    bool
	// paused and resumed bound the restart of the relay.
	paused, resumed time.Time
}

// run returns an error if the game could not be played. A broken promise is printed, and sets failed.
func (g *game) run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	g.wake = func() {}
	defer func() {
		cancel()
		g.wake()
		var closing sync.WaitGroup
		for _, m := range g.members {
			if m.bot != nil {
				closing.Go(m.bot.close)
			}
		}
		closing.Wait()
		g.end()
	}()

	fmt.Println(map[bool]string{false: "undisturbed", true: "disturbed"}[g.disturbed])
	if err := g.assemble(ctx); err != nil {
		return err
	}
	if err := g.await(ctx, patience, g.except(), knows(g.except())); err != nil {
		return err
	}
	g.began = time.Now()
	g.orderAll("play")
	if !g.disturbed {
		g.at(ctx, calmLength, "")
	} else if err := g.disturb(ctx); err != nil {
		return err
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	g.orderAll("stop")
	g.settle(ctx)
	if ctx.Err() == nil {
		g.drain(ctx)
	}
	g.forgetPause()
	g.printFigures()
	return ctx.Err()
}

// stayers are the members who are in the room at the end.
func (g *game) stayers() []*ledger {
	if g.disturbed {
		return g.except(g.host)
	}
	return g.except()
}

// healthy are the stayers who read all the time.
func (g *game) healthy() []*ledger {
	if g.disturbed {
		return g.except(g.host, g.sleeper)
	}
	return g.except()
}

// settle judges the room when play has stopped.
func (g *game) settle(ctx context.Context) {
	stayers := g.stayers()
	g.judge("everyone plays to the end", g.await(ctx, patience, stayers, hasStopped))
	if g.disturbed {
		// What the sleeper owns, and whom it has seen join, are known only when it has read.
		healthy := g.healthy()
		g.judge("the bot that does not read harms nobody: the others have all of each other's messages and state", cmp.Or(
			g.await(ctx, patience, healthy, knows(stayers), hasMessagesOf(healthy), hasStateOf(stayers)),
			g.await(ctx, 0, []*ledger{g.sleeper.ledger}, isBehind(healthy))))
		g.wake()
		g.judge("it catches up when it reads again", g.await(ctx, patience, stayers,
			hasMessagesOf(stayers), hasBulkOf(g.uploader.ledger), sawHosts(g.host.self, g.heir.self), sawLeave(g.host.ledger, "timeout")))
		var unmoved error
		if g.mover.bot.attached.Load() != 2 {
			unmoved = errors.New("nothing arrived there")
		}
		g.judge("the bot that moved is served at its new address", unmoved)
	} else {
		g.judge("the host stays the host", g.await(ctx, 0, stayers, sawHosts(g.host.self)))
	}
	g.judge(fmt.Sprintf("the final state is identical at %d members", len(stayers)), g.await(ctx, patience, stayers, hasStateOf(stayers)))
	g.judge("none of them was refused anything, or seen to leave, or to be away without a crash", g.await(ctx, 0, stayers, knows(stayers)))
}

func (g *game) drain(ctx context.Context) {
	g.at(ctx, 0, "the relay gets SIGINT, and everyone sends a last message")
	stayers := g.stayers()
	g.judge("the relay exits with status 0", cmp.Or(g.relay.Process.Signal(syscall.SIGINT), g.relay.outcome(drainTimeout+patience)))
	g.judge("everyone is told of the drain, and closed with shutdown", g.await(ctx, patience, stayers, wasShutDown))
	g.judge("no ordered message is lost, doubled or reordered", g.await(ctx, 0, stayers, hasMessagesOf(stayers)))
}

func (g *game) orderAll(word string) {
	for _, m := range g.members {
		m.order(word)
	}
}

// at waits until that long into the game, and says what happens then.
func (g *game) at(ctx context.Context, when time.Duration, what string) {
	select {
	case <-time.After(when - time.Since(g.began)):
	case <-ctx.Done():
	}
	if what != "" && ctx.Err() == nil {
		fmt.Printf("%5.1fs  %s\n", time.Since(g.began).Seconds(), what)
	}
}

// await waits until the members pass the checks, and otherwise returns why they do not.
func (g *game) await(ctx context.Context, limit time.Duration, members []*ledger, checks ...check) error {
	for giveUp := time.Now().Add(limit); ; time.Sleep(100 * time.Millisecond) {
		thaw := g.freeze()
		err := inspect(members, checks...)
		thaw()
		if err == nil || ctx.Err() != nil || time.Now().After(giveUp) {
			return err
		}
	}
}

func (g *game) freeze() (thaw func()) {
	for _, m := range g.members {
		m.mu.Lock()
	}
	return func() {
		for _, m := range g.members {
			m.mu.Unlock()
		}
	}
}

func (g *game) judge(claim string, err error) {
	if err == nil {
		fmt.Println("  ok   ", claim)
		return
	}
	g.failed = true
	fmt.Printf("  FAIL  %s\n        %v\n", claim, err)
}

// forgetPause leaves the writes of the restart out of the latencies. Its length is printed by itself.
func (g *game) forgetPause() {
	defer g.freeze()()
	for _, m := range g.members {
		// What was written just before it may still have been under way.
		maps.DeleteFunc(m.latency, func(second int64, _ *histogram) bool {
			return second >= g.paused.Unix()-1 && second <= g.resumed.Unix()
		})
	}
}

func (g *game) printFigures() {
	defer g.freeze()()
	var sent, received int64
	for _, l := range g.stayers() {
		sent, received = sent+l.sent, received+l.received
	}
	fmt.Printf("        %d ordered messages sent, %d received\n", sent, received)
	for _, kind := range kinds {
		h := latencyOf(g.healthy(), kind)
		fmt.Printf("        latency of state at %s: p50 %v, p99 %v, p99.9 %v, of %d\n", kind, h.quantile(0.5), h.quantile(0.99), h.quantile(0.999), h.total())
	}
	fmt.Println("        p99 of each second, in ms:", p99BySecond(g.healthy()))
}
