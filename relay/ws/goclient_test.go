package ws_test

import (
	"bytes"
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"golang.org/x/net/netutil"

	"github.com/tickrelay/tickrelay/client"
	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay"
	"github.com/tickrelay/tickrelay/relay/ws"
)

func TestGoClientResumesOverCutWebSockets(t *testing.T) {
	t.Parallel()
	s := newSite(t, relay.Config{}, ws.Config{})
	var link cutter
	peer, c := s.udpMember(), s.member(s.url, client.Config{Dial: link.dial})
	const rounds, each = 5, 100
	dialled := 0
	for round := range rounds {
		for n := round * each; n < (round+1)*each; n++ {
			check(t, c.Send(s.ctx, numbered(n)))
			check(t, peer.Send(s.ctx, numbered(n)))
			if n%each == each/2 {
				dialled = link.cut()
			}
		}
		s.wantNumbered(peer, round*each, (round+1)*each)
		s.wantNumbered(c, round*each, (round+1)*each)
	}
	if dialled < rounds || len(peer.Room().Roster) != 2 {
		t.Fatalf("%d connections and the roster %v, want %d for one member", dialled, peer.Room().Roster, rounds)
	}
	large := bytes.Repeat([]byte("0123456789"), 100_000)
	check(t, peer.Send(s.ctx, codec.Message{Data: large, Mode: codec.Reliable}))
	if !bytes.Equal(s.await(c, client.Message).Data, large) {
		t.Fatal("a large message changed")
	}
	check(t, c.Close())
	wantReason(t, s.await(peer, client.MemberLeft).Reason, codec.Left)
}

func (s *site) pinned() string {
	return strings.Replace(s.url, "://", "://"+s.server.PublicKey()+"@", 1)
}

func redirectTo(to relay.Redirect) relay.Config {
	return relay.Config{Hooks: relay.Hooks{OnConnect: func(context.Context, *relay.ConnectRequest) error { return &to }}}
}

func TestTokenGoesOnlyToAnAuthenticatedRelay(t *testing.T) {
	t.Parallel()
	plain := newSite(t, relay.Config{}, ws.Config{})
	config := client.Config{Token: "secret"}
	_, err := client.Connect(plain.server.URL()+","+plain.url, config)
	wantReason(t, err, codec.BadRequest)
	plain.member(plain.pinned(), config)

	dialTLS := func(s *site) error {
		web := httptest.NewTLSServer(s.handler)
		t.Cleanup(web.Close)
		config.TLS = web.Client().Transport.(*http.Transport).TLSClientConfig
		c, err := client.Dial(s.ctx, "ws"+strings.TrimPrefix(web.URL, "http"), config)
		if err != nil {
			return err
		}
		return c.Close()
	}
	check(t, dialTLS(plain))
	check(t, dialTLS(newSite(t, redirectTo(relay.Redirect{Address: plain.server.URL(), WebSocket: plain.url}), ws.Config{})))
	keyless := relay.Redirect{Address: plain.server.Addr().String(), WebSocket: plain.url}
	wantReason(t, dialTLS(newSite(t, redirectTo(keyless), ws.Config{})), codec.BadRequest)

	other := newSite(t, relay.Config{}, ws.Config{})
	other.url = plain.url
	_, err = client.Dial(other.ctx, other.pinned(), config)
	wantReason(t, err, codec.WrongKey)
}

func TestRedirectKeepsToWebSocket(t *testing.T) {
	t.Parallel()
	home := newSite(t, relay.Config{}, ws.Config{})
	front := newSite(t, redirectTo(relay.Redirect{Address: home.server.URL(), WebSocket: home.url, Ticket: []byte("ticket")}), ws.Config{})
	c := front.member(front.url, client.Config{Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
		if network != "tcp" {
			t.Errorf("dialled %s", network)
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}})
	if c.RelayKey() != home.server.PublicKey() {
		t.Fatal("the client is not at the second relay")
	}
	b := front.open(nil)
	b.say(fields{"op": "connect"})
	if e := b.await("redirect"); e.WebSocket != home.url || string(e.Ticket) != "ticket" {
		t.Fatalf("got the redirect %+v", e)
	}

	udpOnly := newSite(t, redirectTo(relay.Redirect{Address: home.server.URL()}), ws.Config{})
	_, err := client.Dial(udpOnly.ctx, udpOnly.url, client.Config{})
	wantReason(t, err, codec.Unreachable)
}

func TestClientGoesOnToTheNextAddress(t *testing.T) {
	t.Parallel()
	good, full, stopped := newSite(t, relay.Config{}, ws.Config{}), newSite(t, relay.Config{MaxSessions: 1}, ws.Config{}), newSite(t, relay.Config{}, ws.Config{})
	full.udpMember()
	stopped.handler.Close()
	mute := must(net.ListenPacket("udp", "127.0.0.1:0"))
	defer mute.Close()
	bad := []string{mute.LocalAddr().String(), full.server.URL(), full.url, stopped.url}
	for _, last := range []string{good.server.URL(), good.url} {
		c := good.member(strings.Join(append(bad, last), ", "), client.Config{}) // whose join is made before any of them answers
		if c.RelayKey() != good.server.PublicKey() {
			t.Fatalf("the client is not at %s", last)
		}
	}
	_, err := client.Dial(good.ctx, stopped.url+","+full.url, client.Config{})
	wantReason(t, err, codec.RelayFull)
	for _, list := range []string{good.url + ",", "http://127.0.0.1:1", "ws://", "ws://short@127.0.0.1:1"} {
		if _, err := client.Connect(list, client.Config{}); err == nil {
			t.Errorf("%q was accepted", list)
		}
	}
}

// wrappedURL serves the handler on connections that hide their sockets, so that every write waits in a queue.
func (s *site) wrappedURL() string {
	const ample = 100
	web := httptest.NewUnstartedServer(s.handler)
	web.Listener = netutil.LimitListener(web.Listener, ample)
	web.Start()
	s.Cleanup(web.Close)
	return "ws" + strings.TrimPrefix(web.URL, "http")
}
