package loadtest_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	mathrand "math/rand/v2"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tickrelay/tickrelay/client"
	"github.com/tickrelay/tickrelay/internal/session"
	"github.com/tickrelay/tickrelay/loadtest"
)

const (
	junkPerSecond   = 50_000
	hellosPerSecond = 5_000
	longestFlood    = time.Minute

	maxFloodedMemory = 64 << 20
	maxFloodedLog    = 50 // lines
)

// TestFlood depends on the machine's speed, so only `make test-flood` runs it.
func TestFlood(t *testing.T) {
	var log bytes.Buffer
	t.Cleanup(func() { // after the relay has ended
		if lines := strings.Count(log.String(), "\n"); lines > maxFloodedLog {
			t.Errorf("the relay logged %d lines, beginning %.500s", lines, &log)
		} else {
			t.Logf("the relay logged %d lines", lines)
		}
	})
	address, pid := startServe(t, &log, "--tick-rate", "12")
	ctx, cancel := context.WithTimeout(t.Context(), longestFlood)
	defer cancel()

	junk, hellos := newFlood(t, address), newFlood(t, address)
	flooding, stopFlood := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { junk.send(flooding, junkPerSecond, junkDatagrams()) })
	nextHello := helloDatagrams(t)
	running.Go(func() { hellos.send(flooding, hellosPerSecond, nextHello) })
	running.Go(hellos.countRetries)
	newcomer := sync.OnceFunc(func() { running.Go(func() { joinAsNewcomer(ctx, t, address) }) })
	report, err := loadtest.Run(ctx, loadtest.Config{Addresses: []string{address}, OnProgress: func(p loadtest.Progress) {
		if p.Phase == "measuring" && p.Elapsed > 5*time.Second {
			newcomer()
		}
	}})
	newcomer()
	stopFlood()
	running.Wait()
	must(t, err)

	memory := peakResident(t, pid)
	t.Logf("%.0f junk datagrams/s, %.0f hellos/s, %d cookies offered, %.1f MB resident at most\n%s", junk.rate, hellos.rate, hellos.retries, float64(memory)/1e6, report)
	if junk.rate < 0.98*junkPerSecond || hellos.rate < 0.98*hellosPerSecond {
		t.Error("the machine was too slow to send the whole flood")
	}
	if hellos.retries < hellosPerSecond {
		t.Error("the relay did not take the hellos for well-formed")
	}
	if report.Broken() || report.DeliveriesPerSecond < 0.99*report.OfferedPerSecond {
		t.Error("the bots did not get 99% of their messages intact")
	}
	if memory > maxFloodedMemory {
		t.Errorf("the relay's memory passed %d bytes", maxFloodedMemory)
	}
}

func joinAsNewcomer(ctx context.Context, t *testing.T, address string) {
	began := time.Now()
	c, err := client.Dial(ctx, address, client.Config{})
	if err == nil {
		defer c.Close()
		err = c.Join(client.JoinRequest{Room: "newcomer"}).Wait(ctx)
	}
	if err != nil {
		t.Errorf("a new client could not join: %v", err)
		return
	}
	t.Logf("a new client joined in %v", time.Since(began))
}

type flood struct {
	conn    net.Conn
	rate    float64 // achieved
	retries int
}

func newFlood(t *testing.T, address string) *flood {
	conn, err := net.Dial("udp", address)
	must(t, err)
	return &flood{conn: conn}
}

func (f *flood) send(ctx context.Context, perSecond float64, next func() []byte) {
	defer f.conn.Close()
	began, sent := time.Now(), 0.0
	for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
		for due := time.Since(began).Seconds() * perSecond; sent < due && ctx.Err() == nil; sent++ {
			if _, err := f.conn.Write(next()); err != nil {
				return
			}
		}
		f.rate = sent / time.Since(began).Seconds()
	}
}

func (f *flood) countRetries() {
	answer := make([]byte, session.MaxDatagram)
	for {
		n, err := f.conn.Read(answer)
		if err != nil {
			return
		}
		if n > 0 && answer[0] == session.TypeRetry {
			f.retries++
		}
	}
}

// junkDatagrams are random bytes of every length that a datagram may have.
func junkDatagrams() func() []byte {
	noise := make([]byte, 1<<20)
	rand.Read(noise)
	return func() []byte {
		return noise[mathrand.IntN(len(noise)-session.MaxDatagram):][:mathrand.IntN(session.MaxDatagram+1)]
	}
}

// helloDatagrams each have a new ephemeral key, and no cookie.
func helloDatagrams(t *testing.T) func() []byte {
	const keyAt = 5
	initiator, err := session.NewInitiator(rand.Reader, 0)
	must(t, err)
	hello := initiator.Hello()
	return func() []byte {
		rand.Read(hello[keyAt:][:session.KeySize])
		return hello
	}
}

func peakResident(t *testing.T, pid int) int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	must(t, err)
	var kibibytes int
	_, figure, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(figure, &kibibytes)
	must(t, err)
	return kibibytes << 10
}
