//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"time"
)

// The kinds of loadtest/internal/players.
const (
	udpKind     = "udp"
	browserKind = "browser"
	idleKind    = "idle"
)

const (
	// settling follows the players' arrival, and their leaving.
	settling = time.Second
	// emptyWindow is enough for a relay that has nothing to do.
	emptyWindow = time.Second
)

// roomContender is one room of ordinary clients.
func roomContender(name, program, kind string, load workload) contender {
	turn := func(ctx context.Context) (figures, error) { return runRoom(ctx, program, kind, load) }
	return contender{name: name, programs: []string{program, players}, turn: turn}
}

func idleContender(program string, sessions int) contender {
	turn := func(ctx context.Context) (figures, error) { return runIdle(ctx, program, sessions) }
	return contender{name: program, programs: []string{program, players}, turn: turn}
}

func runRoom(ctx context.Context, program, kind string, load workload) (figures, error) {
	r, err := startRelay(ctx, program, fmt.Sprintf("--ws 127.0.0.1:0 --tick-rate %d", load.hz))
	if err != nil {
		return nil, err
	}
	defer r.stop()
	address := r.address
	if kind == browserKind {
		if address, err = r.wordAfter("websocket "); err != nil {
			return nil, err
		}
	}
	flags := fmt.Sprintf("-kind %s -addr %s -count %d -hz %d -payload %d", kind, address, load.size, load.hz, payload)
	measured, deliveries, err := play(ctx, r, flags)
	if err != nil {
		return nil, err
	}
	measured[cost] = nanosPerDelivery(measured[coreShare], deliveries)
	measured[delivered], err = load.percentDelivered(deliveries, leastWindowShare)
	return measured, err
}

func runIdle(ctx context.Context, program string, sessions int) (figures, error) {
	r, err := startRelay(ctx, program, fmt.Sprintf("--max-sessions-per-address %d", sessions))
	if err != nil {
		return nil, err
	}
	defer r.stop()
	measured, _, err := play(ctx, r, fmt.Sprintf("-kind %s -addr %s -count %d", idleKind, r.address, sessions))
	if err != nil {
		return nil, err
	}
	time.Sleep(settling)
	empty, err := r.measure(emptyWindow)
	measured[coreShareLeft] = empty[coreShare]
	return measured, err
}

// play measures the relay under the players, and returns once they have left.
func play(ctx context.Context, r *relay, flags string) (measured figures, deliveriesPerSecond float64, err error) {
	c, err := startCrowd(ctx, flags)
	if err != nil {
		return nil, 0, err
	}
	defer func() { err = errors.Join(err, c.leave()) }()
	if _, err := c.received(); err != nil { // the first answer comes once all are there
		return nil, 0, err
	}
	time.Sleep(settling)

	before, err := c.received()
	if err != nil {
		return nil, 0, err
	}
	began := time.Now()
	if measured, err = r.measure(window); err != nil {
		return nil, 0, err
	}
	after, err := c.received()
	return measured, float64(after-before) / time.Since(began).Seconds(), err
}

// crowd is a running loadtest/internal/players.
type crowd struct {
	cmd       *exec.Cmd
	questions io.WriteCloser
	answers   io.Reader
}

func startCrowd(ctx context.Context, flags string) (c *crowd, err error) {
	c = &crowd{cmd: command(ctx, players, flags)}
	if c.questions, err = c.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if c.answers, err = c.cmd.StdoutPipe(); err != nil {
		return nil, err
	}
	return c, c.cmd.Start()
}

func (c *crowd) received() (messages int64, err error) {
	if _, err := fmt.Fprintln(c.questions); err != nil {
		return 0, err
	}
	_, err = fmt.Fscanln(c.answers, &messages)
	return messages, err
}

// leave fails if any player was disconnected.
func (c *crowd) leave() error { return errors.Join(c.questions.Close(), c.cmd.Wait()) }
