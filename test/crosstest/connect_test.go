package crosstest

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay"
)

func checkToken(_ context.Context, r *relay.ConnectRequest) error {
	if r.Token != "secret" {
		return codec.Unauthorized
	}
	game, version := r.Session.Game()
	r.User = fmt.Sprintf("%s/%s/%s/%s", game, version, r.Data, r.Ticket)
	return nil
}

func TestTokensAndPins(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		server := startRelay(t, relay.Config{Hooks: relay.Hooks{OnConnect: checkToken}})
		p := newPuppet(t, k)
		p.expect("bad_address", "connect tickrelay://short@%v", server.Addr())
		p.expect("unpinned_token", "connect %s,%v a 0 secret", server.URL(), server.Addr())
		p.must("connect tickrelay://%s@%v a 0 secret", relay.NewKey().Public(), server.Addr())
		p.wait("closed wrong_key")
		p.expect("closed", "join a")
		p.must("connect %s a 0 guess", server.URL())
		p.wait("closed unauthorized")
		p.must("connect %v a 2 secret 0 chess 1.2 %s", server.Addr(), data("hi"))
		p.wait("connected chess/1.2/hi/")
		p.expect(server.PublicKey(), "key")
		server.Close()
		p.wait("closed shutdown")
	})
}

func TestAddressesAreTriedInTurn(t *testing.T) { eachKind(t, addressesAreTriedInTurn) }

func addressesAreTriedInTurn(t *testing.T, k kind) {
	silent := listenLoopback(t).LocalAddr()
	full := startRelay(t, relay.Config{Hooks: relay.Hooks{
		OnConnect: func(context.Context, *relay.ConnectRequest) error { return codec.RelayFull },
	}})
	server := startRelay(t, relay.Config{})
	p := newPuppet(t, k)
	p.must("connect %v a 0 - 300", silent)
	p.wait("closed unreachable")
	p.must("connect %v,%s,localhost:%d a 0 - 9000", silent, full.URL(), server.Addr().Port())
	p.ask("ok", "join kept")
	p.expect(server.PublicKey(), "key")
}

func TestRedirects(t *testing.T) { eachKind(t, redirects) }

func redirects(t *testing.T, k kind) {
	second := startRelay(t, relay.Config{Hooks: relay.Hooks{OnConnect: checkToken}})
	var target atomic.Pointer[relay.Redirect]
	first := startRelay(t, relay.Config{Hooks: relay.Hooks{
		OnConnect: func(context.Context, *relay.ConnectRequest) error {
			if to := target.Load(); to != nil {
				return to
			}
			return nil
		},
	}})
	p := newPuppet(t, k)
	for to, want := range map[*relay.Redirect]string{
		{Address: second.URL(), Ticket: []byte("t")}: "connected ///t",
		{Address: second.Addr().String()}:            "closed wrong_key",
		{Address: first.URL()}:                       "closed too_many_redirects",
	} {
		target.Store(to)
		p.must("connect %s a 0 secret", first.URL())
		p.wait("%s", want)
	}

	target.Store(nil)
	p.must("connect %s a 0 secret", first.URL())
	p.ask("ok", "join old")
	p.wait("synced")
	if err := first.Room("", "old").Members()[0].Session.Redirect(relay.Redirect{Address: second.URL(), Room: "new"}); err != nil {
		t.Fatal(err)
	}
	p.wait("left redirected")
	p.wait("synced")
	p.expect("new 1 1 256 0 [] 1:a[]", "room")
	p.expect(second.PublicKey(), "key")
}

// The sanitizers turn a crash or a leak on any of these paths into a failure.
func TestEachFailedAllocationIsAnError(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		if k.name != "c" {
			t.Skip("only the C puppet has an allocator that fails")
		}
		server := startRelay(t, relay.Config{})
		p := newPuppet(t, k)
		steps := [][2]string{
			{"join %d 0 - 0 map=ice team=red", "synced"},
			{"write 1 1 " + noise(1, 10) + " 0 1", ""},
			{"write 1 1 " + noise(1, 900), ""},
			{"send 3 0 " + noise(1, 2500) + " 1", "message"},
			{"set_room map=", "room_changed"},
			{"leave", "left"},
		}
		// attempt reports whether the session got through, and fails the test on any other end than out_of_memory.
		attempt := func(failing int) bool {
			result := p.do("connect %s a 0 - 0 - - - %d", server.URL(), failing)
			for i := 0; result != "out_of_memory"; i++ {
				if i == len(steps) {
					return true
				}
				command, event := steps[i][0], steps[i][1]
				if i == 0 {
					command = fmt.Sprintf(command, failing)
				}
				if result = p.do("%s", command); result == "closed" || result == "out_of_memory" || event == "" {
					continue
				}
				p.until(event, func() bool { return p.events("%s", event) != nil || p.events("closed") != nil })
				if p.events("closed") != nil {
					p.wait("closed out_of_memory")
					return false
				}
			}
			return false
		}
		if !attempt(0) {
			t.Fatal("it fails with enough memory")
		}
		allocations, _ := strconv.Atoi(p.do("allocations"))
		failures := 0
		for n := 1; n <= allocations; n++ {
			if !attempt(n) {
				failures++
			}
		}
		if failures < 30 {
			t.Errorf("only %d of %d failed allocations were reported", failures, allocations)
		}
	})
}
