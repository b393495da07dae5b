package transport

import (
	"bytes"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/panjf2000/gnet/v2/pkg/logging"
	"github.com/rs/zerolog"
	"golang.org/x/sys/unix"
)

func openFast(t testing.TB) *fastListener {
	return open(t, Options{Address: "127.0.0.1:0"}).(*fastListener)
}

func TestRepliesLeaveFromTheDialledAddress(t *testing.T) {
	bothPaths(t, func(t *testing.T, o Options) {
		hosts := map[string][]string{"0.0.0.0:0": {"127.0.0.1", "127.0.0.2"}, ":0": {"127.0.0.1", "127.0.0.2"}}
		if probe, err := net.ListenPacket("udp6", "[::1]:0"); err == nil {
			check(t, probe.Close())
			hosts[":0"] = append(hosts[":0"], "::1")
			hosts["[::]:0"] = hosts[":0"]
		}
		for o.Address = range hosts {
			l := open(t, o)
			got, s := collect(t, l), l.NewSender()
			for _, host := range hosts[o.Address] {
				dialled := netip.MustParseAddr(host)
				p := dial(t, netip.AddrPortFrom(dialled, l.Addr().Port()))
				for _, first := range []byte{0x80, 0x08, 0x77} {
					p.write([]byte{first})
					want := Path{p.path.Remote, dialled}
					if first&sideBits == 0 && !o.Portable {
						want.Local = netip.Addr{} // it came through gnet
					}
					if d := next(t, got); d.Path != want {
						t.Fatalf("%s, first byte %#x: got %v, want %v", o.Address, first, d.Path, want)
					}
				}
				queue(s, &Path{p.path.Remote, dialled}, sized(100, 100, 40, 200)...)
				s.Flush()
				p.want(sized(100, 100, 40, 200)...)
			}
		}
	})
}

func TestKernelDropsAreCounted(t *testing.T) {
	bothPaths(t, func(t *testing.T, o Options) {
		o.BufferBytes = 104 << 10 // which the kernel doubles
		l := open(t, o)
		p := dial(t, l.Addr())
		const sent = 2000
		for i := range sent {
			p.write(numbered(byte(i%2*0x80), i))
		}
		waitFor(t, "drops", func() bool { return l.KernelDrops() > 0 })
		got := collect(t, l)
		waitFor(t, "every datagram to be read or counted", func() bool { return len(got)+int(l.KernelDrops()) == sent })
		check(t, l.Close())
		if drops := int(l.KernelDrops()); drops != sent-len(got) {
			t.Errorf("%d drops after Close, want %d", drops, sent-len(got))
		}
	})
}

func TestHandshakeFloodSparesGameTraffic(t *testing.T) {
	l := open(t, Options{Address: "127.0.0.1:0", BufferBytes: 16 << 10})
	p := dial(t, l.Addr())
	for i := range 500 {
		p.write(numbered(0x80, i))
	}
	waitFor(t, "a full buffer", func() bool { return l.KernelDrops() > 0 })
	p.write([]byte{1})
	for got := collect(t, l); next(t, got).Data[0] != 1; {
		continue
	}
}

func TestClampedBufferIsReported(t *testing.T) {
	bothPaths(t, func(t *testing.T, o Options) {
		for size, want := range map[int]bool{16 << 10: false, maxBufferBytes: true} {
			var log bytes.Buffer
			o.Log, o.BufferBytes = zerolog.New(&log), size
			open(t, o)
			if strings.Contains(log.String(), "net.core.rmem_max") != want {
				t.Errorf("%d bytes: log is %q", size, &log)
			}
		}
	})
}

func TestNoDescriptorLeaks(t *testing.T) {
	count := func() int {
		entries, err := os.ReadDir("/proc/self/fd")
		check(t, err)
		return len(entries)
	}
	TestPortInUse(t) // starts Go's poller, which keeps its descriptors
	before := count()
	t.Run("close", TestCloseAtAnyMoment)
	t.Run("refusal", TestPortInUse)
	if after := count(); after != before {
		t.Errorf("%d descriptors, was %d", after, before)
	}
}

func TestGnetStaysSilentAndKeepsItsLogger(t *testing.T) {
	before := logging.GetDefaultLogger()
	openFast(t)
	if logging.GetDefaultLogger() != before {
		t.Error("gnet's process-wide logger changed")
	}
	out, err := exec.Command(os.Args[0], "-test.run=^TestEveryLengthIsPassedOn$").CombinedOutput()
	if err != nil || !bytes.HasPrefix(out, []byte("PASS\n")) {
		t.Errorf("%v, with output %q", err, out)
	}
}

func TestFailedLoopIsAnError(t *testing.T) {
	for first, broken := range map[byte]func(*fastListener) int{
		0x01: func(l *fastListener) int { return l.game.fd },
		0x80: func(l *fastListener) int { return l.side.fd },
	} {
		l := openFast(t)
		dial(t, l.Addr()).write([]byte{first})
		notSocket, err := os.Open(os.DevNull)
		check(t, err)
		check(t, unix.Dup3(int(notSocket.Fd()), broken(l), unix.O_CLOEXEC))
		check(t, notSocket.Close())
		done := make(chan error, 1)
		go func() { done <- l.Serve(handlerFunc(func([]Datagram) bool { return false })) }()
		if err := next(t, done); err == nil || !strings.Contains(err.Error(), "recvmmsg") {
			t.Errorf("got %v", err)
		}
	}
}

func TestDrainReadsOnlyDuringAPause(t *testing.T) {
	l := openFast(t)
	received, p, data := 0, dial(t, l.Addr()), []byte{1}
	l.game.handler = handlerFunc(func(batch []Datagram) bool { received += len(batch); return false })
	p.write(data)
	if l.Drain(); received != 0 {
		t.Fatal("Drain read while the loop was not pausing")
	}
	l.game.pausing.Store(true)
	waitFor(t, "Drain to read", func() bool { l.Drain(); return received == 1 })

	s := l.NewSender()
	if n := testing.AllocsPerRun(20, func() {
		for range 100 {
			p.write(data)
			queue(s, p.path, data)
		}
		s.Flush()
		l.Drain()
	}); n != 0 || received < 100 {
		t.Errorf("%v allocations a round, with %d datagrams read", n, received)
	}
}

func TestPauseWaitsAndAllocatesNothing(t *testing.T) {
	p, start := openFast(t).game, time.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	if n := testing.AllocsPerRun(50, func() { check(t, p.rest(shortPause)) }); n != 0 {
		t.Errorf("%v allocations a pause", n)
	}
	if took := time.Since(start); took < 50*shortPause {
		t.Errorf("50 pauses took only %v", took)
	}
}

func TestModeration(t *testing.T) {
	var m moderator
	var now time.Duration
	arrive := func(gap, span time.Duration) (everLoaded bool) {
		for end := now + span; now < end; now += gap {
			m.record(now, 1, false)
			everLoaded = everLoaded || m.loaded()
		}
		return everLoaded
	}
	if arrive(2*time.Millisecond, time.Second) {
		t.Error("paused at 500 datagrams a second")
	}
	if arrive(time.Millisecond/2, time.Second); !m.loaded() || m.pause(now, 4) != longPause {
		t.Error("no long pause at 2,000 datagrams a second")
	}
	if m.pause(now, crowdedDrain) != shortPause || m.pause(now, maxDrain) != 0 {
		t.Error("a filling buffer does not shorten the pause")
	}
	if m.record(now, 1, true); m.pause(now, 4) != shortPause || m.pause(now+promptHold, 4) != longPause {
		t.Error("a prompt datagram does not shorten the pause for just promptHold")
	}
	if m.record(now+time.Minute, 1, false); m.loaded() {
		t.Error("still pausing after a silence")
	}
}
