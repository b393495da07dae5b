//go:build linux

// Command trial plays one whole game with real processes on loopback, first undisturbed and then with
// all that goes wrong in a real one, and checks what each member saw. Run it with make trial.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// timeLimit is reached only if something hangs. The trial takes about a minute and a half.
const timeLimit = 5 * time.Minute

// programs are the paths of what the trial starts.
type programs struct{ relay, cMember, releasedMember, script, chromium string }

func main() {
	var paths programs
	flag.StringVar(&paths.relay, "relay", "bin/tickrelay", "the relay's binary")
	flag.StringVar(&paths.cMember, "c-member", "build/trial/member", "c/member.c, compiled")
	flag.StringVar(&paths.releasedMember, "released-member", "build/trial/released/member", "the same, with the first release's library")
	flag.StringVar(&paths.script, "script", "build/trial/member.js", "page/member.ts, bundled")
	flag.StringVar(&paths.chromium, "chromium", "chromium", "the browser")
	untimed := flag.Bool("untimed", false, "print the latencies without judging them, for a machine that is not idle")
	botAt := flag.String("bot-at", "", "be one bot, at this relay; the trial passes this to itself")
	ticketFile := flag.String("ticket-file", "", "where that bot keeps the ticket to its seat")
	flag.Parse()

	var err error
	if *botAt != "" {
		err = playAlone(*botAt, *ticketFile)
	} else {
		err = playBoth(paths, !*untimed)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "trial:", err)
		os.Exit(1)
	}
}

func playBoth(paths programs, timed bool) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, timeLimit)
	defer cancel()

	calm, rough := &game{paths: paths}, &game{paths: paths, disturbed: true}
	if err := calm.run(ctx); err != nil {
		return err
	}
	if err := rough.run(ctx); err != nil {
		return err
	}
	for _, kind := range kinds {
		before, after := latencyOf(calm.healthy(), kind), latencyOf(rough.healthy(), kind)
		claim := fmt.Sprintf("p99 latency of state at %s is within two ticks: %v undisturbed, %v disturbed",
			kind, before.quantile(0.99), after.quantile(0.99))
		if timed {
			rough.judge(claim, checkLatency(before, after))
		} else {
			fmt.Println("  skip ", claim)
		}
	}
	if calm.failed || rough.failed {
		return errors.New("failed")
	}
	fmt.Println("passed")
	return nil
}
