package client_test

import (
	"context"
	"fmt"
	"net"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/tickrelay/tickrelay/client"
	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay"
	"github.com/tickrelay/tickrelay/relay/ws"
)

// firewall opens sockets, and blocks each direction of UDP, or all of TCP, while it is told to.
type firewall struct {
	udpOut, udpIn, tcp atomic.Bool
}

func (f *firewall) dial(ctx context.Context, network, address string) (net.Conn, error) {
	out, in := &f.udpOut, &f.udpIn
	if network == "tcp" {
		if f.tcp.Load() {
			return nil, syscall.ECONNREFUSED
		}
		out, in = &f.tcp, &f.tcp
	}
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return filteredSocket{conn, out, in}, nil
}

func (f *firewall) blockUDP(blocked bool) {
	f.udpOut.Store(blocked)
	f.udpIn.Store(blocked)
}

type filteredSocket struct {
	net.Conn
	out, in *atomic.Bool
}

func (s filteredSocket) Write(b []byte) (int, error) {
	if s.out.Load() {
		return len(b), nil
	}
	return s.Conn.Write(b)
}

func (s filteredSocket) Read(b []byte) (int, error) {
	for {
		n, err := s.Conn.Read(b)
		if err != nil || !s.in.Load() {
			return n, err
		}
	}
}

func serveWebSocket(t *testing.T, server *relay.Server) (url string) {
	handler, err := ws.New(server, ws.Config{})
	check(t, err)
	web := httptest.NewServer(handler)
	t.Cleanup(func() {
		handler.Close()
		web.Close()
	})
	return "ws" + strings.TrimPrefix(web.URL, "http")
}

// exchange sends ordered messages both ways, calls meanwhile, and sees all arrive with a still in its first session.
func exchange(t *testing.T, a, b *client.Client, meanwhile func()) {
	t.Helper()
	const count = 50
	ticket := a.Room().Seat
	for n := range count {
		say(t, a, fmt.Sprint(n))
		say(t, b, fmt.Sprint(n))
	}
	meanwhile()
	for n := range count {
		hear(t, a, fmt.Sprint(n))
		hear(t, b, fmt.Sprint(n))
	}
	if a.Room().Seat != ticket {
		t.Fatal("the client has joined again")
	}
}

func TestBlockedUDPGoesOnOverWebSocket(t *testing.T) {
	t.Parallel()
	var both, out, in, redirected, crowded firewall
	server, other := startRelay(t, relay.Config{}), startRelay(t, relay.Config{})
	url, otherURL := serveWebSocket(t, server), serveWebSocket(t, other)
	front := startRelay(t, relay.Config{Hooks: relay.Hooks{OnConnect: func(context.Context, *relay.ConnectRequest) error {
		return &relay.Redirect{Address: server.URL(), WebSocket: url}
	}}})
	list := server.URL() + "," + url
	var clients []*client.Client
	for network, address := range map[*firewall]string{
		&both: list, &out: list, &in: list, &redirected: front.URL(), &crowded: server.URL() + "," + otherURL + "," + url,
	} {
		clients = append(clients, memberAt(t, address, client.Config{Dial: network.dial}))
	}
	peer := member(t, server, client.Config{})
	both.blockUDP(true)
	out.udpOut.Store(true)
	in.udpIn.Store(true)
	redirected.blockUDP(true)
	crowded.blockUDP(true)

	const count = 50
	for n := range count {
		say(t, peer, fmt.Sprint(n))
	}
	for _, c := range clients {
		check(t, c.Send(patience(t), codec.Message{Mode: codec.Ordered, Data: []byte("here"), To: codec.Target{Audience: codec.Listed, Members: []codec.MemberID{peer.Self()}}}))
	}
	for _, c := range clients {
		hear(t, peer, "here")
		for n := range count {
			hear(t, c, fmt.Sprint(n))
		}
	}
	if handshakes := server.Stats().Handshakes; int(handshakes) != len(clients)+1 {
		t.Errorf("%d handshakes", handshakes)
	}
}

func TestADetourEndsWhenOnlyUDPWorks(t *testing.T) {
	t.Parallel()
	var network firewall
	server := startRelay(t, relay.Config{})
	a := memberAt(t, server.URL()+","+serveWebSocket(t, server), client.Config{Dial: network.dial})
	b := member(t, server, client.Config{})
	network.blockUDP(true)
	exchange(t, a, b, func() {})
	network.tcp.Store(true)
	network.blockUDP(false)
	exchange(t, a, b, func() {})
}

func TestAUselessWebSocketStrandsNobody(t *testing.T) {
	t.Parallel()
	var network firewall
	// With the same key and name, the other node answers the session's packets with a valid reset.
	config := relay.Config{Key: relay.NewKey(), Node: "twin"}
	server, twin := startRelay(t, config), startRelay(t, config)
	noRelay := httptest.NewServer(nil)
	defer noRelay.Close()
	address := server.URL() + "," + serveWebSocket(t, twin) + ",ws" + strings.TrimPrefix(noRelay.URL, "http")
	a, b := memberAt(t, address, client.Config{Dial: network.dial}), member(t, server, client.Config{})
	network.blockUDP(true)
	exchange(t, a, b, func() {
		eventually(t, "packets at the other node", func() bool { return twin.Stats().PacketsIn >= 2 })
		network.blockUDP(false)
	})
}
