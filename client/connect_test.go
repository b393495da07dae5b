package client_test

import (
	"context"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tickrelay/tickrelay/client"
	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay"
)

// silentAddress is a socket of the test's own that never answers.
func silentAddress(t *testing.T) string {
	socket, err := net.ListenPacket("udp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { check(t, socket.Close()) })
	return socket.LocalAddr().String()
}

func TestARelayThatDoesNotAnswerIsUnreachable(t *testing.T) {
	address := silentAddress(t)
	c, err := client.Connect(address, client.Config{ConnectTimeout: 100 * time.Millisecond})
	check(t, err)
	wantError(t, c.Join(client.JoinRequest{Room: "x"}).Wait(patience(t)), codec.Unreachable)
	if events := c.Poll(nil); len(events) != 1 || events[0].Type != client.Closed || events[0].Reason != codec.Unreachable {
		t.Errorf("got %+v", events)
	}
	check(t, c.Close())

	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, err = client.Dial(ctx, address, client.Config{ConnectTimeout: time.Hour})
	wantError(t, err, context.DeadlineExceeded)
}

func TestBadSettingsFailAtOnce(t *testing.T) {
	silent := silentAddress(t)
	for address, config := range map[string]client.Config{
		"": {}, "127.0.0.1:99999": {}, "tickrelay://short@" + silent: {},
		silent: {Token: "for a relay that is not pinned"}, "tickrelay://" + silent: {Conditions: client.Conditions{Loss: 2}},
	} {
		if c, err := client.Connect(address, config); err == nil {
			t.Errorf("%q with %+v was taken, and closed with %v", address, config, c.Close())
		}
	}
}

func TestARelayWithAnotherKeyNeverSeesTheToken(t *testing.T) {
	var asked atomic.Bool
	server := startRelay(t, relay.Config{Hooks: relay.Hooks{OnConnect: func(context.Context, *relay.ConnectRequest) error {
		asked.Store(true)
		return nil
	}}})
	_, err := client.Dial(patience(t), "tickrelay://"+relay.NewKey().Public()+"@"+server.Addr().String(), client.Config{Token: "secret"})
	wantError(t, err, codec.WrongKey)
	if asked.Load() {
		t.Error("the connect request was sent")
	}
	unpinned := connect(t, server.Addr().String(), client.Config{})
	if next(t, unpinned, client.Connected); unpinned.RelayKey() != server.PublicKey() {
		t.Errorf("the client saw the key %s", unpinned.RelayKey())
	}
}

func TestRedirectsLeadFromOneRelayToAnother(t *testing.T) {
	second := startRelay(t, relay.Config{Hooks: relay.Hooks{OnConnect: func(_ context.Context, r *relay.ConnectRequest) error {
		r.User = r.Token + " " + string(r.Ticket)
		return nil
	}}})
	first := startRelay(t, relay.Config{Hooks: relay.Hooks{OnJoin: func(_ context.Context, room *relay.Room, _ *relay.Session, _ []byte) error {
		switch room.Name() {
		case "x":
			return &relay.Redirect{Address: second.URL(), Ticket: []byte("ticket")}
		case "keyless":
			return &relay.Redirect{Address: second.Addr().String()}
		}
		return nil
	}}})
	a := member(t, first, client.Config{Token: "ann"})
	if user := a.Room().Roster[0].User; user != "ann ticket" || a.RelayKey() != second.PublicKey() {
		t.Errorf("the client is %q at %s", user, a.RelayKey())
	}

	b := connect(t, first.URL(), client.Config{})
	check(t, b.Join(client.JoinRequest{Room: "waiting"}).Wait(patience(t)))
	eventually(t, "the roster", func() bool { return len(first.Room("", "waiting").Members()) == 1 })
	check(t, first.Room("", "waiting").Members()[0].Session.Redirect(relay.Redirect{Address: second.URL(), Room: "x"}))
	wantError(t, next(t, b, client.Left).Reason, codec.Redirected)
	next(t, b, client.Synced)
	say(t, b, "moved")
	hear(t, a, "moved")

	// A redirect without a key does not take a client's pin away.
	wantError(t, connect(t, first.URL(), client.Config{}).Join(client.JoinRequest{Room: "keyless"}).Wait(patience(t)), codec.WrongKey)
}

func TestMoveKeepsTheSession(t *testing.T) {
	onBothSocketPaths(t, func(t *testing.T, config relay.Config) {
		server := startRelay(t, config)
		a, b := member(t, server, client.Config{}), member(t, server, client.Config{})
		session := server.Room("", "x").Members()[0].Session
		for range 3 {
			before := session.Addr()
			say(t, a, "before")
			check(t, a.Move())
			say(t, b, "after")
			hear(t, b, "before")
			hear(t, a, "after")
			eventually(t, "the new address", func() bool { return session.Addr() != before })
		}
		if a.Self() != 1 || server.Stats().Handshakes != 2 {
			t.Errorf("member %d after %d handshakes", a.Self(), server.Stats().Handshakes)
		}
	})
}
