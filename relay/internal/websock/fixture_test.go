package websock

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tickrelay/tickrelay/internal/divert"
)

// TestMain ignores the goroutines that gnet starts when it is linked.
func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.IgnoreCurrent()) }

// patience bounds a wait for what must come.
const patience = 20 * time.Second

const request = "GET / HTTP/1.1\r\nHost: relay\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n" +
	"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\nSec-WebSocket-Protocol: other, game\r\n\r\n"

// path is one of the ways in which a connection is served.
type path struct {
	name                    string
	portable, tls, diverted bool
}

func (p path) isPolled() bool { return runtime.GOOS == "linux" && !p.portable && p.tls == p.diverted }

var paths = []path{
	{name: "plain"},
	{name: "portable", portable: true},
	{name: "diverted TLS", tls: true, diverted: true},
	{name: "foreign TLS", tls: true},
}

func onEachPath(t *testing.T, test func(*testing.T, *site)) {
	for _, p := range paths {
		t.Run(p.name, func(t *testing.T) {
			t.Parallel()
			test(t, newSite(t, p))
		})
	}
}

// site is a server on loopback, whose connections wait for the test to serve them.
type site struct {
	tb       testing.TB
	path     path
	server   Server
	web      *httptest.Server
	accepted chan *Conn
}

func newSite(tb testing.TB, p path) *site {
	s := &site{tb: tb, path: p, server: Server{Portable: p.portable}, accepted: make(chan *Conn, 1)}
	s.web = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if conn, err := s.server.Accept(w, r, "game"); err == nil {
			s.accepted <- conn
		}
	}))
	if p.diverted {
		s.web.Listener = divert.Listener{Listener: s.web.Listener}
	}
	if p.tls {
		s.web.TLS = &tls.Config{DynamicRecordSizingDisabled: true}
		s.web.StartTLS()
	} else {
		s.web.Start()
	}
	tb.Cleanup(s.web.Close)
	return s
}

// dial sends early in one piece with the request.
func (s *site) dial(early []byte) (*Conn, *peer) {
	s.tb.Helper()
	wire, err := net.Dial("tcp", s.web.Listener.Addr().String())
	if err != nil {
		s.tb.Fatal(err)
	}
	conn := wire
	if s.path.tls {
		config := s.web.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
		config.ServerName = "127.0.0.1"
		conn = tls.Client(wire, config)
	}
	p := newPeer(s.tb, conn)
	p.wire = wire.(*net.TCPConn)
	p.send([]byte(request), early)
	response, err := http.ReadResponse(p.reader, nil)
	if err != nil {
		s.tb.Fatal(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusSwitchingProtocols {
		s.tb.Fatal(response.Status)
	}
	return receive(s.tb, s.accepted), p
}

func (s *site) open(options Options) (*served, *peer) {
	s.tb.Helper()
	conn, p := s.dial(nil)
	return serve(s.tb, conn, options), p
}

// openPipe is for a synctest bubble. A pipe has no buffer, so the peer takes only what it reads.
func openPipe(t *testing.T, options Options) (*served, *peer) {
	near, far := net.Pipe()
	p := newPeer(t, far)
	_ = far.SetDeadline(time.Time{})
	return serve(t, new(Server).add(upgraded{conn: near}), options), p
}

// served is a connection with a receiver that records.
type served struct {
	*Conn
	refusing atomic.Bool
	partial  []byte
	messages chan []byte
	refused  chan []byte
	texts    chan struct{}
	drained  chan struct{}
	ended    chan Status
}

func serve(tb testing.TB, conn *Conn, options Options) *served {
	const room = 4096
	s := &served{
		Conn: conn, messages: make(chan []byte, room), refused: make(chan []byte, room),
		texts: make(chan struct{}, room), drained: make(chan struct{}, 1), ended: make(chan Status, 1),
	}
	go func() {
		defer close(s.ended)
		s.ended <- conn.Serve(s, options)
	}()
	tb.Cleanup(func() {
		conn.Abort()
		receive(tb, s.ended)
	})
	return s
}

func (s *served) Part(data []byte, last bool) Verdict {
	if s.refusing.Load() {
		s.refused <- bytes.Clone(data)
		return Wait
	}
	s.partial = append(s.partial, data...)
	if last {
		s.messages <- s.partial
		s.partial = nil
	}
	return Taken
}

func (s *served) Text() { s.texts <- struct{}{} }

func (s *served) Drained() {
	select {
	case s.drained <- struct{}{}:
	default:
	}
}

func (s *served) wantMessage(t *testing.T, want []byte) {
	t.Helper()
	if got := receive(t, s.messages); !bytes.Equal(got, want) {
		t.Fatalf("got a message of %d bytes, %.20q; want %d, %.20q", len(got), got, len(want), want)
	}
}

func (s *served) wantEnd(t *testing.T, want Status) {
	t.Helper()
	if got := receive(t, s.ended); got != want {
		t.Fatalf("ended with %d, want %d", got, want)
	}
	if s.Unwritten() != 0 {
		t.Fatalf("%d bytes are unwritten after the end", s.Unwritten())
	}
}

func receive[T any](tb testing.TB, from <-chan T) (value T) {
	tb.Helper()
	select {
	case value = <-from:
	case <-time.After(patience):
		tb.Fatal("nothing came")
	}
	return value
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("never happened: ", what)
		}
	}
}

// peer is a client that sends whatever bytes it is given.
type peer struct {
	tb     testing.TB
	conn   net.Conn
	wire   *net.TCPConn
	reader *bufio.Reader
}

func newPeer(tb testing.TB, conn net.Conn) *peer {
	tb.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(3 * patience))
	return &peer{tb: tb, conn: conn, reader: bufio.NewReader(conn)}
}

func (p *peer) send(frames ...[]byte) {
	p.tb.Helper()
	if _, err := p.conn.Write(bytes.Join(frames, nil)); err != nil {
		p.tb.Fatal(err)
	}
}

func (p *peer) take(size uint64) []byte {
	p.tb.Helper()
	b := make([]byte, size)
	if _, err := io.ReadFull(p.reader, b); err != nil {
		p.tb.Fatal(err)
	}
	return b
}

func (p *peer) next() (first byte, payload []byte) {
	p.tb.Helper()
	header := p.take(2)
	size := uint64(header[1])
	switch size {
	case 126:
		size = uint64(binary.BigEndian.Uint16(p.take(2)))
	case 127:
		size = binary.BigEndian.Uint64(p.take(8))
	}
	return header[0], p.take(size)
}

func (p *peer) want(op opcode, payload []byte) {
	p.tb.Helper()
	if first, got := p.next(); first != final(op) || !bytes.Equal(got, payload) {
		p.tb.Fatalf("got frame %#x of %d bytes, %.140q; want %#x of %d, %.140q", first, len(got), got, final(op), len(payload), payload)
	}
}

func (p *peer) wantEnd() {
	p.tb.Helper()
	if b, err := p.reader.ReadByte(); err == nil {
		p.tb.Fatalf("got %#x, want the end", b)
	} else if failure, ok := err.(net.Error); ok && failure.Timeout() { //nolint:errorlint // straight from the connection
		p.tb.Fatal("the connection stayed open")
	}
}

func final(op opcode) byte { return 0x80 | byte(op) }

// masked returns a client's frame.
func masked(first byte, payload []byte) []byte {
	key := []byte{0x37, 0xfa, 0x21, 0x3d}
	frame := appendHeader(nil, 0, len(payload))
	frame[0] = first
	frame[1] |= 0x80
	frame = append(frame, key...)
	for i, b := range payload {
		frame = append(frame, b^key[i%len(key)])
	}
	return frame
}

func message(payload []byte) []byte { return masked(final(opBinary), payload) }

func closing(status Status, text string) []byte {
	return append([]byte{byte(status >> 8), byte(status)}, text...)
}

// pattern returns bytes in which a shift or a swap of blocks shows.
func pattern(size int) []byte {
	b := make([]byte, size)
	for i := range b {
		b[i] = byte(i ^ i>>8 ^ i>>16)
	}
	return b
}
