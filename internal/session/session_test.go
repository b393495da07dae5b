package session

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"net/netip"
	"testing"
	"time"

	"github.com/flynn/noise"
	"pgregory.net/rapid"

	"github.com/tickrelay/tickrelay/codec"
)

// collector is an Output that keeps the datagrams, and a Handler that keeps the records.
type collector struct {
	buffer    [MaxDatagram]byte
	datagrams [][]byte
	records   [][]byte
}

func (c *collector) Buffer() []byte                    { return c.buffer[:0] }
func (c *collector) Send(n int)                        { c.datagrams = append(c.datagrams, bytes.Clone(c.buffer[:n])) }
func (c *collector) Signal(Signal, []byte, bool) error { return nil }

func (c *collector) Record(r Record) error {
	c.records = append(c.records, bytes.Clone(r.Body))
	return nil
}

func testConn(isClient bool) *Conn {
	c := new(Conn)
	c.Init(0, &Keys{Secret: 7}, &Options{Limits: codec.DefaultLimits(), MaxRate: 1 << 26, IsClient: isClient})
	return c
}

func (c *Conn) flushTo(now time.Duration, out *collector) {
	c.Begin(now, &Writer{Output: out})
	c.Finish()
}

func TestWindowAgreesWithASet(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var w window
		seen, next := map[uint64]bool{}, uint64(0)
		for _, step := range rapid.SliceOf(rapid.IntRange(-600, 600)).Draw(t, "steps") {
			n := uint64(max(0, int(next)+step))
			if want := !seen[n] && n+windowSize >= next; w.fresh(n) != want {
				t.Fatalf("%d below %d: fresh is not %v", n, next, want)
			} else if want {
				w.add(n)
				seen[n], next = true, max(next, n+1)
			}
			floor := next - min(next, windowSize)
			end := next - w.runBelow(next, floor, true)
			gapEnd := end - w.runBelow(end, floor, false)
			for n := gapEnd; n < next; n++ {
				if seen[n] != (n >= end) {
					t.Fatalf("the runs are wrong at %d", n)
				}
			}
			if gapEnd > floor && !seen[gapEnd-1] {
				t.Fatalf("the gap ends early at %d", gapEnd)
			}
		}
	})
}

func TestPacketCipherIsNoises(t *testing.T) {
	key, packet := [32]byte{1, 2, 3}, []byte("hdr and a body")
	ours := newPacketCipher(&key)
	want := noise.CipherChaChaPoly.Cipher(key).Encrypt([]byte("hdr"), 1<<40+5, packet[:3], packet[3:])
	if got := ours.seal(append(make([]byte, 0, 64), packet...), 3, 1<<40+5); !bytes.Equal(got, want) {
		t.Errorf("got %x, want %x", got, want)
	}
}

func TestBlindAcknowledgementsAreCaught(t *testing.T) {
	relay, out := testConn(false), new(collector)
	run := codec.NewTickRun(codec.KindInOrder, 0, 0)
	run.AppendDelivery(1, make([]byte, 1<<20))
	for range 4 {
		relay.Queue.Push(0, run.All(), true)
	}
	var cheat ackState
	for number := range uint64(1000) {
		now := time.Duration(number+1) * 8 * time.Millisecond
		relay.flushTo(now, out)
		for n := cheat.seen.next; n < relay.flight.packets.next; n++ {
			cheat.seen.add(n)
		}
		if err := relay.Receive(Packet{Body: cheat.append(nil, now), Number: number, Flags: flagAck}, now, out); errors.Is(err, errFalseAck) {
			return
		}
	}
	t.Errorf("not caught after %d packets", len(out.datagrams))
}

func TestExtensionsAreIgnoredUnlessRequired(t *testing.T) {
	out := new(collector)
	body := []byte{kindExtension, 3, 0, 2, 'x', 'y', byte(codec.KindMessages) | frameLast, 'z'}
	if err := testConn(true).Receive(Packet{Body: body}, 0, out); err != nil || len(out.records) != 1 {
		t.Errorf("got %q, %v", out.records, err)
	}
	body[3] = 3
	if err := testConn(true).Receive(Packet{Body: body}, 0, out); !errors.Is(err, codec.ProtocolError) {
		t.Errorf("got %v", err)
	}
}

func TestCookieHoldsForOneAddressAndAWhile(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	responder, _ := NewResponder([32]byte{1}, "", random)
	initiator, _ := NewInitiator(random, 0)
	from := netip.MustParseAddrPort("192.0.2.7:9")
	hello, _ := ParseHello(initiator.Hello())
	if responder.HasCookie(time.Minute, &hello, from) || !initiator.Retry(responder.AppendRetry(nil, time.Minute, &hello, from)) {
		t.Fatal("a cookie before the retry, or none in it")
	}
	hello, _ = ParseHello(initiator.Hello())
	if !responder.HasCookie(time.Minute+cookieLife, &hello, from) || responder.HasCookie(time.Minute+2*cookieLife, &hello, from) ||
		responder.HasCookie(time.Minute, &hello, netip.MustParseAddrPort("192.0.2.7:10")) {
		t.Error("the cookie does not hold when it should, or holds when it should not")
	}
}

// FuzzHandshake feeds both ends of a handshake, and the parsers that work before authentication.
func FuzzHandshake(f *testing.F) {
	random := rand.NewChaCha8([32]byte{})
	responder, _ := NewResponder([32]byte{1}, "", random)
	initiator, _ := NewInitiator(random, 0)
	hello, _ := ParseHello(initiator.Hello())
	_, welcome, _ := responder.Accept(&hello)
	for _, seed := range [][]byte{initiator.Hello(), welcome, hello.AppendRefusal(nil, codec.WrongVersion), responder.AppendReset(nil, 1)} {
		f.Add(bytes.Clone(seed))
	}
	f.Fuzz(func(t *testing.T, datagram []byte) {
		if hello, ok := ParseHello(datagram); ok {
			if _, welcome, err := responder.Accept(&hello); err == nil && len(welcome) > len(datagram) {
				t.Errorf("answered %d bytes with %d", len(datagram), len(welcome))
			}
		}
		initiator.Retry(datagram)
		_ = initiator.Refusal(datagram)
		if _, key, ok := initiator.Welcome(datagram); ok && key != responder.PublicKey() {
			t.Error("took a welcome with an invented key")
		}
		var opener Opener
		opener.Init(&Keys{}, true)
		if _, verdict := opener.Open(bytes.Clone(datagram)); verdict == Authentic {
			t.Error("took an invented packet")
		}
	})
}
