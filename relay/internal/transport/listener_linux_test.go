package transport

import (
	"bytes"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/panjf2000/gnet/v2/pkg/logging"
	"github.com/rs/zerolog"
	"golang.org/x/sys/unix"

	"github.com/tickrelay/tickrelay/internal/session"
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
				for _, first := range []byte{0x80, 0x08, 0x73, 0x77} {
					p.write(numbered(first, 0))
					want := Path{p.path.Remote, dialled}
					if first&(session.FlagLong|session.FlagAstray) == 0 && !o.Portable {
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
	p.write(numbered(1, 0))
	p.write(numbered(session.FlagPrompt, 1))
	got := collect(t, l)
	for missing := 2; missing > 0; {
		if next(t, got).Data[0] != 0x80 {
			missing--
		}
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
		0x01:               func(l *fastListener) int { return l.lanes[0].ordinary.fd },
		session.FlagPrompt: func(l *fastListener) int { return l.lanes[0].prompt.fd },
		0x80:               func(l *fastListener) int { return l.side.inbox.fd },
	} {
		l := openFast(t)
		dial(t, l.Addr()).write(numbered(first, 0))
		notSocket, err := os.Open(os.DevNull)
		check(t, err)
		check(t, unix.Dup3(int(notSocket.Fd()), broken(l), unix.O_CLOEXEC))
		check(t, notSocket.Close())
		done := make(chan error, 1)
		go func() { done <- l.Serve(handlerFunc(func([]Datagram) {})) }()
		if err := next(t, done); err == nil || !strings.Contains(err.Error(), "recvmmsg") {
			t.Errorf("got %v", err)
		}
	}
}
