package websock

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/coder/websocket"
)

// outcome is what a server made of a client's bytes.
type outcome struct {
	messages []string // the whole binary ones, and a mark for each text
	answer   string   // the pongs and the close frame
	status   Status
}

const textMark = "(text)"

// recorder is a connection's link and its receiver. It makes every so many parts wait once.
type recorder struct {
	outcome
	t       *testing.T
	conn    *Conn
	unread  []byte
	step    int
	partial []byte
	offers  int
	sends   int
}

func (r *recorder) interrupt() {}
func (r *recorder) release()   {}
func (r *recorder) Drained()   {}
func (r *recorder) Text()      { r.messages = append(r.messages, textMark) }

func (r *recorder) send(data []byte) {
	r.answer += string(data)
	r.sends++
}

func (r *recorder) read() {
	if len(r.unread) == 0 {
		r.conn.in.noteEndOfStream()
		return
	}
	buffer := bytes.Clone(r.unread[:min(r.step, len(r.unread))])
	r.unread = r.unread[len(buffer):]
	r.conn.in.consume(buffer)
	clear(buffer)
}

func (r *recorder) Part(data []byte, last bool) Verdict {
	if len(data) > MaxPart || len(data) == 0 && !last {
		r.t.Errorf("a part of %d bytes", len(data))
	}
	r.offers++
	if r.offers%3 == 0 {
		r.conn.Resume()
		return Wait
	}
	r.partial = append(r.partial, data...)
	if last {
		r.messages = append(r.messages, string(r.partial))
		r.partial = nil
	}
	return Taken
}

// record serves a stream that comes in reads of step bytes.
func record(t *testing.T, stream []byte, step int) *recorder {
	server := &Server{conns: map[*Conn]struct{}{nil: {}}} // never empty, so it has no sweeper to stop
	r := &recorder{t: t, conn: newConn(server, upgraded{}), unread: stream, step: step}
	r.conn.life.link = r
	r.status = r.conn.Serve(r, Options{})
	return r
}

func TestThePingsOfOneReadCostOneWrite(t *testing.T) {
	const pings = 500
	r := record(t, bytes.Repeat(masked(final(opPing), nil), pings), MaxPart)
	if r.sends != 1 || r.answer != strings.Repeat("\x8a\x00", pings) {
		t.Fatalf("%d writes of %d bytes in all", r.sends, len(r.answer))
	}
}

// script is a response and a connection, on which a client has sent all that it will.
type script struct {
	http.ResponseWriter
	net.Conn
	unread io.Reader
	answer strings.Builder
}

func (s *script) Write(b []byte) (int, error) { return s.answer.Write(b) }
func (s *script) Close() error                { return nil }

// Read hides io.EOF, which the library would take for the end of a message.
func (s *script) Read(b []byte) (int, error) {
	n, err := s.unread.Read(b)
	if err != nil {
		err = errors.New("cut")
	}
	return n, err
}

func (s *script) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return s, bufio.NewReadWriter(bufio.NewReader(s), bufio.NewWriter(s)), nil
}

func libraryOutcome(t *testing.T, stream []byte) outcome {
	upgrade, err := http.ReadRequest(bufio.NewReader(strings.NewReader(request)))
	if err != nil {
		t.Fatal(err)
	}
	s := &script{ResponseWriter: httptest.NewRecorder(), unread: bytes.NewReader(stream)}
	conn, err := websocket.Accept(s, upgrade, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.CloseNow() //nolint:errcheck // a script cannot fail
	conn.SetReadLimit(-1)
	result := outcome{status: Cut}
	for err == nil {
		result.messages, err = appendNextMessage(result.messages, conn)
	}
	if closed, ok := errors.AsType[websocket.CloseError](err); ok {
		result.status = Status(closed.Code)
	}
	result.answer = s.answer.String()
	return result
}

func appendNextMessage(messages []string, conn *websocket.Conn) ([]string, error) {
	kind, body, err := conn.Reader(context.Background())
	if err != nil {
		return messages, err
	}
	data, err := io.ReadAll(body)
	switch {
	case kind == websocket.MessageText:
		messages = append(messages, textMark)
	case err == nil:
		messages = append(messages, string(data))
	}
	return messages, err
}

func FuzzFramesMeanWhatTheyDoToTheLibrary(f *testing.F) {
	goodbye := masked(final(opClose), closing(GoingAway, "bye"))
	fragments := slices.Concat(masked(byte(opBinary), hello), masked(final(opPing), hello), masked(final(opContinuation), pattern(130)))
	for _, stream := range [][]byte{
		slices.Concat(message(nil), fragments, masked(final(opText), hello), masked(final(opPong), nil), goodbye),
		slices.Concat(message(pattern(MaxPart+3)), masked(final(opClose), nil)),
		{final(opBinary), 0xff, 9: 1, 14: 'x'},
		fragments[:20], fragments[11:], slices.Concat(fragments[:11], fragments), {final(opBinary), 0}, {final(opBinary), 0xff, 0x80, 13: 0},
		masked(final(3), nil), masked(final(opBinary)|reservedBit2, nil), masked(byte(opPing), nil), masked(final(opPing), pattern(126)),
		{reservedBit1, 0x7f, 0x80, 9: 0}, masked(final(opClose), hello[:1]), masked(final(opClose), closing(Cut, "")),
	} {
		for _, step := range []uint16{0, 6, 9999} {
			f.Add(stream, step)
		}
	}
	f.Fuzz(func(t *testing.T, stream []byte, step uint16) {
		got, want := record(t, stream, int(step)+1).outcome, libraryOutcome(t, stream)
		if strings.HasSuffix(got.answer, "the reason is not UTF-8") && want.status != Cut {
			got.answer, got.status = want.answer, want.status // the library does not check that
		}
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("got %#v\nwant %#v", got, want)
		}
	})
}
