package websock

import (
	"bytes"
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coder/websocket"
)

var hello = []byte("hello")

func TestMessagesOfEverySizePassBothWays(t *testing.T) {
	onEachPath(t, func(t *testing.T, s *site) {
		conn, p := s.open(Options{})
		if _, portable := conn.life.link.(*portableLink); portable == s.path.isPolled() {
			t.Fatalf("it is served by a %T", conn.life.link)
		}
		for _, size := range []int{0, 1, 125, 126, MaxPart, MaxPart + 1, 65535, 65536, gatherSize - 4, 1 << 20} {
			payload := pattern(size)
			p.send(message(payload))
			conn.wantMessage(t, payload)
			conn.Write(payload[:size/3], nil, payload[size/3:])
			p.want(opBinary, payload)
		}
	})
}

func TestAnotherImplementationCanTalkToIt(t *testing.T) {
	onEachPath(t, func(t *testing.T, s *site) {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		options := &websocket.DialOptions{HTTPClient: s.web.Client(), Subprotocols: []string{"other", "game"}}
		client, _, err := websocket.Dial(ctx, s.web.URL, options) //nolint:bodyclose // the library's to close
		if err != nil {
			t.Fatal(err)
		}
		defer client.CloseNow() //nolint:errcheck // closed below
		conn := serve(t, receive(t, s.accepted), Options{})
		if conn.Subprotocol() != "game" || client.Subprotocol() != "game" {
			t.Fatalf("agreed on %q and %q", conn.Subprotocol(), client.Subprotocol())
		}
		payload := pattern(20_000)
		if err := client.Write(ctx, websocket.MessageBinary, payload); err != nil {
			t.Fatal(err)
		}
		conn.wantMessage(t, payload)
		conn.WriteFragment(true, false, payload[:10])
		conn.WriteFragment(false, false, payload[10:20], payload[20:30])
		conn.WriteFragment(false, true, payload[30:])
		if _, got, err := client.Read(ctx); err != nil || !bytes.Equal(got, payload) {
			t.Fatalf("read %d bytes: %v", len(got), err)
		}
		if err := client.Close(websocket.StatusGoingAway, "bye"); err != nil {
			t.Fatal(err)
		}
		conn.wantEnd(t, GoingAway)
	})
}

func TestBytesBehindTheRequestAreRead(t *testing.T) {
	onEachPath(t, func(t *testing.T, s *site) {
		long := pattern(10_000) // more than net/http reads ahead
		accepted, _ := s.dial(append(message(hello), message(long)...))
		conn := serve(t, accepted, Options{})
		conn.wantMessage(t, hello)
		conn.wantMessage(t, long)
	})
}

// lazyRouter holds the status back, and can be hijacked only through Unwrap.
type lazyRouter struct {
	http.ResponseWriter
	status int
}

func (w *lazyRouter) WriteHeader(status int)      { w.status = status }
func (w *lazyRouter) WriteHeaderNow()             { w.ResponseWriter.WriteHeader(w.status) }
func (w *lazyRouter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func TestARouterThatHoldsTheStatusBackCanUpgrade(t *testing.T) {
	s := &site{tb: t, accepted: make(chan *Conn, 1)}
	s.web = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if conn, err := s.server.Accept(&lazyRouter{ResponseWriter: w}, r); err == nil {
			s.accepted <- conn
		}
	}))
	defer s.web.Close()
	conn, p := s.open(Options{})
	p.send(message(hello))
	conn.wantMessage(t, hello)
}

func TestAPlainRequestIsAnswered(t *testing.T) {
	answer := httptest.NewRecorder()
	_, err := new(Server).Accept(answer, httptest.NewRequest(http.MethodGet, "/", nil))
	if err == nil || answer.Code != http.StatusUpgradeRequired {
		t.Fatalf("answered %d, with the error %v", answer.Code, err)
	}
}

func TestAPingBetweenFragmentsIsAnsweredAndTextIsSkipped(t *testing.T) {
	onEachPath(t, func(t *testing.T, s *site) {
		conn, p := s.open(Options{})
		p.send(masked(byte(opText), []byte("te")), masked(final(opContinuation), []byte("xt")))
		p.send(masked(byte(opBinary), hello[:2]), masked(final(opPing), []byte("there?")))
		p.want(opPong, []byte("there?"))
		p.send(masked(byte(opContinuation), hello[2:]), masked(final(opContinuation), nil))
		conn.wantMessage(t, hello)
		if len(conn.texts) != 1 {
			t.Fatalf("told of %d texts", len(conn.texts))
		}
	})
}

func TestAPartThatWaitsIsOfferedAgain(t *testing.T) {
	onEachPath(t, func(t *testing.T, s *site) {
		conn, p := s.open(Options{})
		other, otherPeer := s.open(Options{})
		conn.refusing.Store(true)
		long := pattern(12_000)
		p.send(message(hello), message(long))
		first := receive(t, conn.refused)
		conn.Resume()
		if again := receive(t, conn.refused); !bytes.Equal(again, first) {
			t.Fatalf("offered %q, and then %q", first, again)
		}
		if conn.Silence() != 0 {
			t.Fatal("a peer that is not read counts as silent")
		}
		otherPeer.send(message(long))
		other.wantMessage(t, long)
		conn.Write(hello)
		p.want(opBinary, hello)
		if len(conn.refused) > 0 {
			t.Fatal("offered again without a resume")
		}

		conn.refusing.Store(false)
		conn.Resume()
		conn.wantMessage(t, hello)
		conn.wantMessage(t, long)
		p.send(message(hello))
		conn.wantMessage(t, hello)
	})
}

// fillSocket writes until the kernel takes no more, and returns how many copies of payload that took.
func fillSocket(conn *served, payload []byte) (count int) {
	for ; conn.Unwritten() < 16<<20; count++ {
		conn.Write(payload)
	}
	return count
}

func TestWhatTheSocketDoesNotTakeFollowsInOrder(t *testing.T) {
	onEachPath(t, func(t *testing.T, s *site) {
		conn, p := s.open(Options{})
		payload := pattern(100_003)
		count := fillSocket(conn, payload)
		conn.Write(hello)
		for range count {
			p.want(opBinary, payload)
		}
		p.want(opBinary, hello)
		for receive(t, conn.drained); conn.Unwritten() > 0; {
			receive(t, conn.drained)
		}
	})
}

func TestACloseFollowsTheWritesAndSilencesTheReceiver(t *testing.T) {
	onEachPath(t, func(t *testing.T, s *site) {
		conn, p := s.open(Options{})
		conn.refusing.Store(true)
		p.send(message(hello))
		receive(t, conn.refused)
		conn.Write(hello)
		conn.Close(PolicyViolation, strings.Repeat("é", 100))
		conn.Close(Normal, "a second reason")
		conn.Write(hello)
		p.want(opBinary, hello)
		p.want(opClose, closing(PolicyViolation, strings.Repeat("é", 61)))
		p.send(message(hello), masked(final(opText), hello), masked(final(opClose), closing(Normal, "")))
		conn.wantEnd(t, Normal)
		p.wantEnd()
		if len(conn.refused)+len(conn.texts) > 0 {
			t.Fatal("the receiver got messages after the close")
		}
	})
}

func TestThePeersCloseIsEchoed(t *testing.T) {
	onEachPath(t, func(t *testing.T, s *site) {
		for status, payload := range map[Status][]byte{NoStatus: nil, Normal: closing(Normal, "bye"), 4999: closing(4999, "")} {
			conn, p := s.open(Options{})
			p.send(masked(final(opClose), payload), message(hello))
			p.want(opClose, payload)
			p.wantEnd()
			conn.wantEnd(t, status)
			if len(conn.messages) > 0 {
				t.Fatal("a message was read behind the close")
			}
		}
	})
}

func TestACutInAMessageDoesNotEndThat(t *testing.T) {
	onEachPath(t, func(t *testing.T, s *site) {
		conn, p := s.open(Options{})
		p.send(message(hello)[:8])
		_ = p.wire.Close()
		conn.wantEnd(t, Cut)
		if len(conn.messages) > 0 {
			t.Fatal("half a message passed for a whole one")
		}
	})
}

func TestFramesThatEndWithoutACloseDrawTheCutText(t *testing.T) {
	unmasked := []byte{final(opBinary), 0}
	negativeLength := []byte{final(opBinary), 0xff, 0x80, 13: 0}
	onEachPath(t, func(t *testing.T, s *site) {
		for _, frames := range [][]byte{unmasked, negativeLength, nil} {
			conn, p := s.open(Options{CutText: "cut"})
			p.send(frames)
			if frames == nil {
				_ = p.wire.CloseWrite()
			}
			p.want(opClose, closing(PolicyViolation, "cut"))
			conn.wantEnd(t, Cut)
			if len(conn.messages) > 0 {
				t.Fatalf("%x passed for a message", frames)
			}
		}
	})
}

func TestAFailedWriteEndsAConnectionThatWaits(t *testing.T) {
	onEachPath(t, func(t *testing.T, s *site) {
		conn, p := s.open(Options{})
		conn.refusing.Store(true)
		p.send(message(hello))
		receive(t, conn.refused)
		fillSocket(conn, pattern(1<<20))
		_ = p.wire.Close()
		conn.wantEnd(t, Cut)
	})
}

func TestAbortEndsAConnectionWhosePeerDoesNotRead(t *testing.T) {
	onEachPath(t, func(t *testing.T, s *site) {
		conn, _ := s.open(Options{})
		fillSocket(conn, pattern(1<<20))
		conn.Abort()
		conn.wantEnd(t, Cut)
		conn.Write(hello)
		if conn.Unwritten() > 0 {
			t.Fatal("a write after the end was kept")
		}
	})
}

func TestBrokenFramingIsAnsweredWithAClose(t *testing.T) {
	const badClose = "received invalid close payload: "
	cases := map[string][]byte{
		"received header with unexpected rsv bits set: true:false:false":                     masked(final(opBinary)|0x40, nil),
		"received header with unexpected rsv bits set: false:false:true":                     masked(final(opPing)|0x10, nil),
		"received unknown opcode opcode(3)":                                                  masked(final(3), nil),
		"received unknown opcode opcode(11)":                                                 masked(final(11), nil),
		"received fragmented control frame":                                                  masked(byte(opPing), nil),
		"received control frame payload with invalid length: 126":                            masked(final(opPong), pattern(126)),
		"received continuation frame without text or binary frame":                           masked(final(opContinuation), nil),
		"received new data message without finishing the previous message":                   append(masked(byte(opBinary), nil), message(nil)...),
		badClose + "invalid status code StatusNoStatusRcvd":                                  masked(final(opClose), closing(NoStatus, "")),
		badClose + "invalid status code StatusCode(2999)":                                    masked(final(opClose), closing(2999, "")),
		badClose + "the reason is not UTF-8":                                                 masked(final(opClose), closing(Normal, "\xff")),
		badClose + `close payload "x" too small, cannot even contain the 2 byte status code`: masked(final(opClose), []byte("x")),
	}
	onEachPath(t, func(t *testing.T, s *site) {
		for text, frames := range cases {
			status := ProtocolError
			if strings.HasSuffix(text, "UTF-8") {
				status = InvalidText
			}
			conn, p := s.open(Options{})
			p.send(frames)
			p.want(opClose, closing(status, text))
			conn.wantEnd(t, Cut)
		}
	})
}

func TestAPeerThatPingsAndDoesNotReadIsNotReadEither(t *testing.T) {
	onEachPath(t, func(t *testing.T, s *site) {
		conn, p := s.open(Options{})
		payload := pattern(1 << 20)
		count := fillSocket(conn, payload)
		const pings = 200
		ping := pattern(maxControl)
		p.send(bytes.Repeat(masked(final(opPing), ping), pings), message(hello))
		for range count {
			p.want(opBinary, payload)
		}
		for range pings {
			p.want(opPong, ping)
		}
		conn.wantMessage(t, hello)
	})
	synctest.Test(t, func(t *testing.T) {
		conn, p := openPipe(t, Options{})
		go p.conn.Write(bytes.Repeat(masked(final(opPing), pattern(maxControl)), 1000)) //nolint:errcheck // it is cut
		synctest.Wait()
		if held := conn.Unwritten(); held < maxReplies || held > maxReplies+MaxPart {
			t.Fatalf("%d bytes of pongs are held", held)
		}
	})
}

func TestAnUnansweredCloseEndsAfterASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn, _ := openPipe(t, Options{})
		began := time.Now()
		conn.Close(Normal, "")
		conn.wantEnd(t, Cut)
		if took := time.Since(began); took != closePatience {
			t.Fatalf("it took %v", took)
		}
	})
}

func TestPingsComeEachSecondAndRideOnWrites(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn, p := openPipe(t, Options{Pings: true})
		began := time.Now()
		wantPingAt := func(want time.Duration) {
			t.Helper()
			p.want(opPing, nil)
			if at := time.Since(began); at != want {
				t.Fatalf("a ping at %v, want %v", at, want)
			}
		}
		pong := masked(final(opPong), nil)
		wantPingAt(time.Second)
		p.send(pong)
		wantPingAt(2 * time.Second)
		p.send(pong)

		time.Sleep(900 * time.Millisecond)
		conn.Write(hello)
		wantPingAt(2900 * time.Millisecond)
		p.want(opBinary, hello)

		time.Sleep(5 * time.Second)
		if conn.Unwritten() > 0 {
			t.Fatal("a second ping while one is unanswered")
		}
		if silence := conn.Silence(); silence != 5900*time.Millisecond {
			t.Fatalf("silent for %v", silence)
		}
		p.send(message(hello)[:1])
		synctest.Wait()
		if silence := conn.Silence(); silence != 0 {
			t.Fatalf("silent for %v after a byte", silence)
		}
	})
}

func TestAPeerThatTakesNothingIsCut(t *testing.T) {
	const writePatience = 30 * time.Second
	synctest.Test(t, func(t *testing.T) {
		conn, p := openPipe(t, Options{WritePatience: writePatience})
		time.Sleep(2 * writePatience) // with nothing to take
		conn.Write(pattern(10 * blockSize))
		for range 3 {
			time.Sleep(writePatience - time.Second)
			p.take(2 * blockSize)
		}
		time.Sleep(writePatience - time.Second)
		if len(conn.ended) > 0 {
			t.Fatal("cut too soon")
		}
		time.Sleep(2 * time.Second)
		if len(conn.ended) == 0 {
			t.Fatal("not cut")
		}
	})
	onEachPath(t, func(t *testing.T, s *site) {
		conn, _ := s.open(Options{WritePatience: writePatience})
		fillSocket(conn, pattern(1<<20))
		eventually(t, "the cut", func() bool {
			for range writePatience / sweepInterval {
				conn.out.sweep()
			}
			return len(conn.ended) > 0
		})
	})
}
