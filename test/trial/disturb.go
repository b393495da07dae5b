//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"syscall"
	"time"

	"github.com/tickrelay/tickrelay/codec"
)

// disturb brings about each mishap in turn, while the others play on.
func (g *game) disturb(ctx context.Context) error {
	kept := entryID{g.host.self, keptKey}
	g.at(ctx, 2*time.Second, "")
	if err := g.await(ctx, patience, g.except(), hasEntry(kept, entry{g.host.self, []byte(firstRound)})); err != nil {
		return err
	}
	g.at(ctx, 0, "the host's process is killed")
	g.host.process.kill()

	g.at(ctx, 4*time.Second, "a bot stops reading")
	g.sleeper.bot.reading.Lock()
	g.wake = sync.OnceFunc(g.sleeper.bot.reading.Unlock)

	g.at(ctx, 5*time.Second, "another bot's process is killed")
	if err := g.crashAndReclaim(ctx); err != nil {
		return err
	}

	g.at(ctx, 10*time.Second, "a bot joins late")
	late, err := g.addBot(ctx, "the late joiner")
	if err = cmp.Or(err, g.awaitSeats(ctx)); err != nil {
		return err
	}
	late.order("play")

	g.at(ctx, 11*time.Second, "a bot moves from 127.0.0.1 to 127.0.0.2")
	g.mover.bot.network.Store(2)
	g.mover.bot.expect(g.mover.bot.client.Move())

	g.at(ctx, 14*time.Second, "the relay gets SIGTERM, and is started again")
	if err := g.restart(ctx); err != nil {
		return err
	}

	g.at(ctx, 20*time.Second, "a bot broadcasts 1 MiB")
	g.uploader.bot.send(bulkChannel, bulk())
	g.judge("the 1 MiB message arrives whole", g.await(ctx, seatTimeout, g.healthy(), hasBulkOf(g.uploader.ledger)))
	g.at(ctx, 0, "that is over")

	g.judge("the next host takes over, and inherits the kept entry", g.succeed(ctx, kept))
	g.at(ctx, 0, "that is over")
	return nil
}

func (g *game) crashAndReclaim(ctx context.Context) error {
	killed := g.crasher
	g.retire(killed)
	g.judge("the others see that it is away", g.await(ctx, patience, g.healthy(), sawAway(killed.ledger)))
	g.at(ctx, 0, "it is started again, with its ticket")
	back, err := g.addLoneBot(killed.name)
	if err = cmp.Or(err, g.awaitSeats(ctx)); err != nil {
		return err
	}
	g.judge("it has its ID and its position back", g.await(ctx, 0, []*ledger{back.ledger}, hasReclaimed(killed.ledger)))
	back.order("play")
	return nil
}

// restart lets the game go on throughout. The released client cannot carry on, so its player starts it again.
func (g *game) restart(ctx context.Context) error {
	closed := g.released
	closed.order("stop")
	g.judge("the others have all that the released client sent", cmp.Or(
		g.await(ctx, patience, []*ledger{closed.ledger}, hasStopped), g.await(ctx, patience, g.healthy(), hasMessagesOf([]*ledger{closed.ledger}))))

	g.paused = time.Now()
	if err := cmp.Or(g.relay.Process.Signal(syscall.SIGTERM), g.relay.outcome(patience)); err != nil {
		return fmt.Errorf("the relay did not stop well: %w", err)
	}
	if err := g.startRelay(g.address.String(), g.webSocket.Host); err != nil {
		return err
	}
	carriers := g.except(g.host, g.sleeper, closed)
	g.judge("today's clients carry on", g.await(ctx, patience, carriers, hasHeardSince(carriers, time.Now())))
	g.resumed = time.Now()
	fmt.Printf("        all had heard from all others again after %v\n", g.resumed.Sub(g.paused).Round(time.Millisecond))
	g.judge("the released client is closed with shutdown", g.await(ctx, patience, []*ledger{closed.ledger}, wasClosedByRestart))
	g.retire(closed)
	g.judge("the others see it leave", g.await(ctx, patience, carriers, sawLeave(closed.ledger, "shutdown")))

	anew, err := g.addCProgram(ctx, releasedClient, g.paths.releasedMember)
	if err = cmp.Or(err, g.awaitSeats(ctx)); err != nil {
		return err
	}
	anew.order("play")
	return nil
}

// succeed waits until the killed host has lost its seat, and has the heir do what only the host may.
func (g *game) succeed(ctx context.Context, kept entryID) error {
	heir := g.heir.self
	err := g.await(ctx, seatTimeout+patience, g.healthy(),
		sawHosts(g.host.self, heir), sawLeave(g.host.ledger, "timeout"), hasEntry(kept, entry{heir, []byte(firstRound)}))
	if err != nil {
		return err
	}
	g.heir.bot.write(kept, []byte(secondRound), nil)
	limited, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return cmp.Or(g.heir.bot.client.Configure(codec.RoomChange{Locked: new(true)}).Wait(limited),
		g.await(ctx, patience, g.healthy(), hasEntry(kept, entry{heir, []byte(secondRound)})))
}
