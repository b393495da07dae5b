package transport

import (
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tickrelay/tickrelay/internal/session"
)

// sourceVariable tells a child process where to send, how many datagrams, and with which flags.
const sourceVariable = "UDPIO_BENCHMARK_SOURCE"

// BenchmarkReceive reports the receiver's CPU for datagrams that arrive one by
// one, over 100 µs apart. They come from another process, so that its cost stays out.
func BenchmarkReceive(b *testing.B) {
	if order := os.Getenv(sourceVariable); order != "" {
		runSource(b, order)
		return
	}
	for _, name := range []string{"native", "prompt", "portable"} {
		b.Run(name, func(b *testing.B) {
			l := open(b, Options{Address: "127.0.0.1:0", Portable: name == "portable"})
			var received atomic.Int64
			serve(b, l, handlerFunc(func(batch []Datagram) { received.Add(int64(len(batch))) }))
			var flags byte
			if name == "prompt" {
				flags = session.FlagPrompt
			}
			source := exec.Command(os.Args[0], "-test.run=^$", "-test.bench=^BenchmarkReceive$", "-test.benchtime=1x")
			source.Env = append(os.Environ(), fmt.Sprintf("%s=%d %d %d", sourceVariable, l.Addr().Port(), b.N, flags))
			start := cpuNanoseconds(b)
			check(b, source.Run())
			waitFor(b, "every datagram", func() bool { return received.Load() == int64(b.N) })
			b.ReportMetric(float64(cpuNanoseconds(b)-start)/float64(b.N), "cpu-ns/datagram")
		})
	}
}

func runSource(b *testing.B, order string) {
	var port uint16
	var count int
	var flags byte
	_, err := fmt.Sscan(order, &port, &count, &flags)
	check(b, err)
	p := dial(b, netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), port))
	data, gap := numbered(flags, 0), unix.NsecToTimespec(100_000)
	for range count {
		p.write(data)
		_ = unix.Nanosleep(&gap, nil)
	}
}

func cpuNanoseconds(b *testing.B) int64 {
	var usage unix.Rusage
	check(b, unix.Getrusage(unix.RUSAGE_SELF, &usage))
	return usage.Utime.Nano() + usage.Stime.Nano()
}
