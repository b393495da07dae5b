package websock

import (
	"bufio"
	"crypto/tls"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tickrelay/tickrelay/relay/internal/alarm"
)

// A room of browsers, each of which sends an ack and a small message at every tick, and gets the others'.
const (
	roomSize       = 64
	tickInterval   = time.Second / 30
	upstreamSize   = 64
	downstreamSize = 3000

	// urlVariable tells a copy of the test binary to be the browsers, whose CPU is so left out.
	urlVariable = "WEBSOCK_BENCHMARK_URL"
)

func init() {
	if url := os.Getenv(urlVariable); url != "" {
		var browsers sync.WaitGroup
		for range roomSize {
			browsers.Go(func() { browse(url) })
		}
		browsers.Wait()
		os.Exit(0)
	}
}

// browse returns when its connection fails.
func browse(url string) {
	scheme, address, _ := strings.Cut(url, "://")
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	if scheme == "https" {
		conn = tls.Client(conn, &tls.Config{InsecureSkipVerify: true}) // the benchmark's own server
	}
	_, _ = io.WriteString(conn, request)
	reader := bufio.NewReader(conn)
	if _, err := http.ReadResponse(reader, nil); err != nil { //nolint:bodyclose // the body is the connection
		return
	}
	go io.Copy(io.Discard, reader) //nolint:errcheck // a write fails too
	time.Sleep(rand.N(tickInterval))
	frame := message(pattern(upstreamSize))
	for range time.Tick(tickInterval) {
		if _, err := conn.Write(frame); err != nil {
			return
		}
	}
}

// counter counts messages.
type counter struct{ atomic.Int64 }

func (c *counter) Part(_ []byte, last bool) Verdict {
	if last {
		c.Add(1)
	}
	return Taken
}
func (*counter) Text()    {}
func (*counter) Drained() {}

func processCPU(b *testing.B) time.Duration {
	var spent unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &spent); err != nil {
		b.Fatal(err)
	}
	return time.Duration(spent.Nano())
}

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the second empties the pools
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// fillRoom returns connections that are served until the benchmark ends.
func fillRoom(b *testing.B, s *site, receiver Receiver) []*Conn {
	browsers := exec.CommandContext(b.Context(), os.Args[0])
	browsers.Env = append(os.Environ(), urlVariable+"="+s.web.URL)
	if err := browsers.Start(); err != nil {
		b.Fatal(err)
	}
	var serving sync.WaitGroup
	b.Cleanup(func() {
		_ = browsers.Wait() // the context has killed it
		serving.Wait()
	})
	conns := make([]*Conn, roomSize)
	for i := range conns {
		conns[i] = receive(b, s.accepted)
		serving.Go(func() { conns[i].Serve(receiver, Options{}) })
	}
	return conns
}

// BenchmarkTick runs in real time. Its figures are for each connection: the CPU of a tick, with the
// kernel's, and the heap that it holds.
func BenchmarkTick(b *testing.B) {
	for _, p := range paths {
		b.Run(p.name, func(b *testing.B) {
			s, heard, frame := newSite(b, p), new(counter), pattern(downstreamSize)
			ticks, err := alarm.New()
			if err != nil {
				b.Fatal(err)
			}
			defer ticks.Close()
			heapBefore := liveHeap()
			conns := fillRoom(b, s, heard)
			heap := liveHeap() - heapBefore

			began, cpuBefore, heardBefore := time.Now(), processCPU(b), heard.Load()
			for due := tickInterval; b.Loop(); due += tickInterval {
				ticks.Set(due - time.Since(began))
				ticks.Wait()
				s.server.Drain()
				for _, conn := range conns {
					conn.Write(frame)
				}
			}
			turns := float64(b.N * roomSize)
			b.ReportMetric(float64(processCPU(b)-cpuBefore)/turns, "cpu-ns/conn-tick")
			b.ReportMetric(float64(heard.Load()-heardBefore)/turns, "reads/conn-tick")
			b.ReportMetric(heap/roomSize, "heap-B/conn")
			b.ReportMetric(0, "ns/op")
		})
	}
}
