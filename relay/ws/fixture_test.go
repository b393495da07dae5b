package ws_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"
	"go.uber.org/goleak"

	"github.com/tickrelay/tickrelay/client"
	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay"
	"github.com/tickrelay/tickrelay/relay/ws"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.IgnoreCurrent()) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantReason(t *testing.T, err error, want codec.Reason) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %s", err, want)
	}
}

type site struct {
	*testing.T
	ctx     context.Context
	server  *relay.Server
	handler *ws.Handler
	url     string
}

func newSite(t *testing.T, relayConfig relay.Config, config ws.Config) *site {
	relayConfig.Address, relayConfig.Workers = "127.0.0.1:0", 1
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	s := &site{T: t, ctx: ctx, server: must(relay.Listen(relayConfig))}
	go func() { _ = s.server.Serve(context.Background()) }()
	s.handler = must(ws.New(s.server, config))
	web := httptest.NewServer(s.handler)
	s.url = "ws" + strings.TrimPrefix(web.URL, "http")
	t.Cleanup(func() { s.server.Close(); s.handler.Close(); web.Close(); cancel() })
	return s
}

func (s *site) eventually(what string, done func() bool) {
	s.Helper()
	for !done() {
		if s.ctx.Err() != nil {
			s.Fatalf("never happened: %s", what)
		}
		time.Sleep(5 * time.Millisecond)
	}
}

// member joins a Go client to the room "r".
func (s *site) member(address string, config client.Config) *client.Client {
	s.Helper()
	c, err := client.Connect(address, config)
	check(s.T, err)
	s.Cleanup(func() { _ = c.Close() })
	check(s.T, c.Join(client.JoinRequest{Room: "r"}).Wait(s.ctx))
	s.await(c, client.Synced)
	return c
}

func (s *site) udpMember() *client.Client { return s.member(s.server.URL(), client.Config{}) }

func (s *site) await(c *client.Client, want client.EventType) client.Event {
	s.Helper()
	for {
		event, err := c.Next(s.ctx)
		if err != nil {
			s.Fatalf("waiting for %v: %v", want, err)
		}
		if event.Type == want {
			return event
		}
	}
}

type fields = map[string]any

// event is a control message. A message or a state value has only an op and its data.
type event = codec.Control

type frame struct {
	Seq, Taken int64
	Secret     []byte
	Events     []event
}

// browser speaks the framing by hand.
type browser struct {
	*site
	conn       *websocket.Conn
	secret     []byte
	seq, taken int64
	unread     []event
}

func (s *site) open(options *websocket.DialOptions) *browser {
	s.Helper()
	conn, _, err := websocket.Dial(s.ctx, s.url, options) //nolint:bodyclose // the library closes it
	check(s.T, err)
	conn.SetReadLimit(-1)
	s.Cleanup(func() { _ = conn.CloseNow() })
	return &browser{site: s, conn: conn}
}

// browserMember joins the room "r".
func (s *site) browserMember() *browser {
	s.Helper()
	b := s.open(nil)
	b.say(fields{"op": "connect"}, fields{"op": "join", "room": "r"})
	b.await("synced")
	return b
}

func (b *browser) say(commands ...fields) {
	b.Helper()
	check(b.T, b.conn.Write(b.ctx, websocket.MessageBinary, must(codec.Marshal(commands))))
}

// read takes one frame, and does not acknowledge it.
func (b *browser) read() frame {
	b.Helper()
	_, message, err := b.conn.Read(b.ctx)
	check(b.T, err)
	var raw struct {
		Seq    int64  `msgpack:"seq"`
		Taken  int64  `msgpack:"taken"`
		Secret []byte `msgpack:"secret"`
		Events []any  `msgpack:"events"`
	}
	check(b.T, codec.Unmarshal(message, &raw))
	f := frame{Seq: raw.Seq, Taken: raw.Taken, Secret: raw.Secret}
	for _, item := range raw.Events {
		var e event
		if array, ok := item.([]any); ok {
			e.Data = array[5].([]byte)
			e.Op = []codec.Op{1: "message", 2: "state"}[array[0].(int8)]
		} else {
			check(b.T, codec.Unmarshal(must(codec.Marshal(item)), &e))
		}
		f.Events = append(f.Events, e)
	}
	if b.seq, b.taken = max(b.seq, f.Seq), f.Taken; f.Secret != nil {
		b.secret = f.Secret
	}
	return f
}

func (b *browser) acknowledge() {
	_ = b.conn.Write(b.ctx, websocket.MessageBinary, must(codec.Marshal([]fields{{"op": "ack", "seq": b.seq}}))) // the next read fails too
}

func (b *browser) await(op codec.Op) event {
	b.Helper()
	for {
		for len(b.unread) == 0 {
			b.unread = b.read().Events
			b.acknowledge()
		}
		e := b.unread[0]
		if b.unread = b.unread[1:]; e.Op == op {
			return e
		} else if e.Op == "closed" {
			b.Fatalf("waiting for %s: %v", op, e.Err())
		}
	}
}

func (b *browser) wantClosed(want codec.Reason) {
	b.Helper()
	e := b.await("closed")
	wantReason(b.T, e.Err(), want)
	b.wantCloseFrame(want)
}

func (b *browser) wantCloseFrame(want codec.Reason) {
	b.Helper()
	var err error
	for err == nil {
		_, _, err = b.conn.Read(b.ctx)
	}
	if closed, _ := errors.AsType[websocket.CloseError](err); !strings.HasPrefix(closed.Reason, "tickrelay "+string(want)) {
		b.Fatalf("the socket ended with %v, want the reason %s", err, want)
	}
}

// resume cuts the connection, and presents the secret on a new one.
func (b *browser) resume(secret []byte) {
	b.Helper()
	_ = b.conn.CloseNow()
	b.conn = b.open(nil).conn
	b.say(fields{"op": "resume", "secret": secret, "seq": b.seq})
}

// cutter is a client's Dial, whose TCP connections can be cut.
type cutter struct {
	mu    sync.Mutex
	conns []io.Closer
}

func (c *cutter) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.conns = append(c.conns, conn)
	}
	return conn, err
}

func (c *cutter) cut() (dialled int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, conn := range c.conns {
		_ = conn.Close()
	}
	return len(c.conns)
}
