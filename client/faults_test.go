package client_test

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"go.uber.org/goleak"

	"github.com/tickrelay/tickrelay/client"
	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay"
)

// faultyNetwork opens sockets whose sends can be made to fail.
type faultyNetwork struct {
	errno    atomic.Uintptr
	failures atomic.Int64
}

func (n *faultyNetwork) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return faultySocket{conn, n}, nil
}

func (n *faultyNetwork) fail(errno syscall.Errno) { n.errno.Store(uintptr(errno)) }

type faultySocket struct {
	net.Conn
	network *faultyNetwork
}

func (s faultySocket) Write(datagram []byte) (int, error) {
	if errno := s.network.errno.Load(); errno != 0 {
		s.network.failures.Add(1)
		return 0, syscall.Errno(errno)
	}
	return s.Conn.Write(datagram)
}

// closeAll closes clients together, since each whose relay is gone takes its time.
func closeAll(clients []*client.Client) {
	var closing sync.WaitGroup
	for _, c := range clients {
		closing.Go(func() { _ = c.Close() }) // the relay may be gone
	}
	closing.Wait()
}

func TestSessionsSurviveFailingSendsWithoutABusyLoop(t *testing.T) {
	t.Parallel()
	server := startRelay(t, relay.Config{})
	var flaky, doomed faultyNetwork
	var clients []*client.Client
	defer func() { server.Close(); closeAll(clients) }()
	for i := range 50 {
		network := &flaky
		if i >= 30 {
			network = &doomed
		}
		clients = append(clients, member(t, server, client.Config{Dial: network.dial}))
	}
	living, began := clients[:30], time.Now()
	doomed.fail(syscall.ENETDOWN)
	for _, errno := range []syscall.Errno{syscall.ENETUNREACH, syscall.ECONNREFUSED, syscall.ENOBUFS} {
		flaky.fail(errno)
		before := flaky.failures.Load()
		for _, c := range living {
			say(t, c, "anyone?")
		}
		until := time.Now().Add(3 * time.Second)
		eventually(t, "sends and resends to fail", func() bool { return flaky.failures.Load() >= before+2*30 && time.Now().After(until) })
	}
	flaky.fail(0)
	if perClient := float64(flaky.failures.Load()) / 30; perClient > 20+100*time.Since(began).Seconds() {
		t.Errorf("each client tried %.0f sends in %v", perClient, time.Since(began))
	}
	for _, c := range living {
		for range 3 * 29 {
			hear(t, c, "anyone?")
		}
	}
}

// openDescriptors returns 0 where the system does not list them.
func openDescriptors() int {
	entries, _ := os.ReadDir("/proc/self/fd")
	return len(entries)
}

func TestClosingABusyRelayTwiceLeaksNothing(t *testing.T) {
	onBothSocketPaths(t, func(t *testing.T, config relay.Config) {
		silentAddress(t) // starts Go's poller, whose descriptors stay
		goroutines, descriptors := goleak.IgnoreCurrent(), openDescriptors()
		var held atomic.Int64
		config.HookTimeout = time.Minute
		config.Hooks.OnConnect = func(ctx context.Context, r *relay.ConnectRequest) error {
			if r.Session.Name() == "connecting" {
				held.Add(1)
				<-ctx.Done()
			}
			return ctx.Err()
		}
		server, ctx := startRelay(t, config), patience(t)
		var network faultyNetwork
		var active, connecting, dead []*client.Client
		var joins []*client.Call
		for i := range 200 {
			a, d := connect(t, server.URL(), client.Config{}), connect(t, server.URL(), client.Config{Dial: network.dial})
			active, dead = append(active, a), append(dead, d)
			connecting = append(connecting, connect(t, server.URL(), client.Config{Name: "connecting"}))
			join := client.JoinRequest{How: codec.QuickMatch, Options: codec.RoomOptions{Capacity: 8}}
			joins = append(joins, a.Join(join), d.Join(join))
			if i%10 == 9 { // in waves, or on a slow machine handshakes expire while they wait for the CPU
				for _, join := range joins {
					check(t, join.Wait(ctx))
				}
			}
		}
		eventually(t, "the hooks", func() bool { return held.Load() == 200 })
		network.fail(syscall.ENETDOWN)
		for _, c := range active {
			say(t, c, "which the dead never acknowledge")
		}

		var closing sync.WaitGroup
		began := time.Now()
		closing.Go(server.Close)
		closing.Go(server.Close)
		closing.Wait()
		t.Log("closed in", time.Since(began))
		everyone := append(append(active, connecting...), dead...)
		eventually(t, "every client to be told", func() bool {
			return !slices.ContainsFunc(everyone, func(c *client.Client) bool { return !errors.Is(c.Err(), codec.Shutdown) })
		})
		closeAll(everyone)
		goleak.VerifyNone(t, goroutines)
		if now := openDescriptors(); now > descriptors {
			t.Errorf("%d descriptors are open, and were %d", now, descriptors)
		}
	})
}

func TestCloseReachesAClientWhoseWorkerIsHeldUp(t *testing.T) {
	// The relay's last session has closed when this hook runs, and the worker has yet to say so.
	logger := zerolog.New(io.Discard).Hook(zerolog.HookFunc(func(_ *zerolog.Event, _ zerolog.Level, message string) {
		if message == "session closed" {
			time.Sleep(100 * time.Millisecond)
		}
	}))
	server := startRelay(t, relay.Config{Logger: &logger})
	c, err := client.Dial(patience(t), server.URL(), client.Config{})
	check(t, err)
	server.Close()
	eventually(t, "the session to end", func() bool { return c.Err() != nil })
	wantError(t, c.Err(), codec.Shutdown)
}

func TestDrainWaitsForTheLastGame(t *testing.T) {
	server, ctx := startRelay(t, relay.Config{}), patience(t)
	a, b := member(t, server, client.Config{}), member(t, server, client.Config{})
	var draining sync.WaitGroup
	draining.Go(func() { server.Drain(ctx) })
	wantError(t, next(t, a, client.Notice).Reason, codec.Draining)
	say(t, a, "last round")
	hear(t, b, "last round")
	check(t, b.Close())
	check(t, a.Close())
	if err := a.TrySend(codec.Message{}); !errors.Is(err, codec.Left) || !strings.Contains(err.Error(), "the client is closed") {
		t.Errorf("sending on a closed client: %v", err)
	}
	draining.Wait()
	check(t, ctx.Err())
}
