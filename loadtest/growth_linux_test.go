package loadtest_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tickrelay/tickrelay/client"
	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/loadtest"
)

// These benchmarks give a relay loads that are within every limit, and that a room multiplies.

// stressed is a relay with one worker and little memory, and the clients that are connected to it.
type stressed struct {
	*testing.B
	address string
	pid     int
	clients []*client.Client
}

func newStressed(b *testing.B) *stressed {
	s := &stressed{B: b}
	s.address, s.pid = startServe(b, nil, "--max-buffered", "32MiB", "--workers", "1", "--max-room-size", "1024", "--max-sessions-per-address", "16384")
	return s
}

// dial connects a client that hands its events to read, or reads nothing if that is nil.
func (s *stressed) dial(read func(client.Event)) *client.Client {
	c, err := client.Dial(s.Context(), s.address, client.Config{})
	must(s, err)
	s.Cleanup(func() { _ = c.Close() }) // the relay may be gone by then
	if read != nil {
		go func() {
			for event, err := c.Next(s.Context()); err == nil; event, err = c.Next(s.Context()) {
				read(event)
			}
		}()
	}
	s.clients = append(s.clients, c)
	return c
}

func (s *stressed) join(room string, count int, read func(client.Event)) []*client.Client {
	for range count {
		must(s, s.dial(read).Join(client.JoinRequest{Room: room}).Wait(s.Context()))
	}
	return s.clients[len(s.clients)-count:]
}

func ignore(client.Event) {}

// counting returns a reader that counts the events of one type.
func counting(count *atomic.Int64, wanted client.EventType) func(client.Event) {
	return func(event client.Event) {
		if event.Type == wanted {
			count.Add(1)
		}
	}
}

func (s *stressed) await(count *atomic.Int64, want int) {
	for deadline := time.Now().Add(2 * time.Minute); count.Load() < int64(want); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatalf("%d of %d arrived", count.Load(), want)
		}
	}
}

// measure runs the load, and reports the relay's peak memory, who was closed, and how long another room had to wait.
func (s *stressed) measure(load func()) {
	stopWatching := s.watchQuietRoom()
	load()
	s.ReportMetric(stopWatching(), "quiet-wait-ms")

	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.pid))
	must(s, err)
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var peakKiB, closed float64
	_, err = fmt.Sscan(peak, &peakKiB)
	must(s, err)
	for _, c := range s.clients {
		if c.Err() != nil {
			closed++
		}
	}
	s.ReportMetric(peakKiB/1024, "peak-MiB")
	s.ReportMetric(closed, "closed")
}

// watchQuietRoom has two bots send each other urgent messages in a room of their own, from a process of
// their own. The function that it returns stops them, and returns their longest delay in milliseconds.
func (s *stressed) watchQuietRoom() (stop func() float64) {
	var output bytes.Buffer
	bots := exec.CommandContext(s.Context(), os.Getenv("TESTED_BINARY"), "loadtest", "--addr", s.address,
		"--bots", "2", "--rate", "100", "--urgent", "--warmup", "100ms", "--duration", "3m", "--json")
	bots.Stdout = &output
	must(s, bots.Start())
	time.Sleep(time.Second)
	return func() float64 {
		must(s, bots.Process.Signal(os.Interrupt))
		_ = bots.Wait() // it exits with a failure when it is interrupted
		var report loadtest.Report
		must(s, json.Unmarshal(output.Bytes(), &report))
		return report.Latency.Max
	}
}

func BenchmarkGrowthOfKeys(b *testing.B) {
	for _, c := range []struct{ members, keys, size int }{{96, 1024, 8}, {1000, 8, 8}, {256, 128, 64}, {16, 400, 1024}} {
		b.Run(fmt.Sprintf("%d-members-%d-keys-of-%d", c.members, c.keys, c.size), func(b *testing.B) {
			s := newStressed(b)
			var values atomic.Int64
			members := s.join("big", c.members, counting(&values, client.State))
			s.measure(func() {
				for _, m := range members {
					for key := range c.keys {
						must(b, m.SetState(uint32(key), make([]byte, c.size)))
					}
				}
				s.await(&values, c.members*(c.members-1)*c.keys)
			})
		})
	}
}

// Nobody reads, so everything that is sent stays at the relay.
func BenchmarkGrowthOfExceptions(b *testing.B) {
	for _, c := range []struct{ members, messages, leftOut int }{{128, 200, 1}, {512, 50, 1}, {256, 100, 128}} {
		b.Run(fmt.Sprintf("%d-members-%d-messages-to-all-but-%d", c.members, c.messages, c.leftOut), func(b *testing.B) {
			s := newStressed(b)
			members := s.join("big", c.members, nil)
			time.Sleep(2 * time.Second) // until their windows close
			s.measure(func() {
				for i, m := range members {
					to := codec.Target{Audience: codec.AllExcept}
					for other := range c.leftOut {
						to.Members = append(to.Members, members[(i+1+other)%len(members)].Self())
					}
					for range c.messages {
						must(b, m.TrySend(codec.Message{Mode: codec.Ordered, To: to, Data: make([]byte, 32)}))
					}
				}
				time.Sleep(5 * time.Second)
			})
		})
	}
}

func BenchmarkGrowthOfJoins(b *testing.B) {
	for _, c := range []struct{ members, size int }{{512, 2000}, {1000, 100}} {
		b.Run(fmt.Sprintf("%d-members-with-%d-bytes", c.members, c.size), func(b *testing.B) {
			s := newStressed(b)
			var synced atomic.Int64
			for range c.members {
				s.dial(counting(&synced, client.Synced))
			}
			members := s.clients
			s.measure(func() {
				for _, m := range members {
					m.Join(client.JoinRequest{Room: "big", Properties: codec.Properties{"skin": strings.Repeat("x", c.size)}})
				}
				s.await(&synced, c.members)
			})
		})
	}
}

func BenchmarkGrowthOfSubscriptions(b *testing.B) {
	const writers, requests = 64, 200
	for _, keys := range []int{1, 1024} {
		b.Run(fmt.Sprint("among-", writers*keys, "-entries"), func(b *testing.B) {
			s := newStressed(b)
			for i, m := range s.join("big", writers, ignore) {
				for key := range keys {
					must(b, m.WriteState(codec.StateID{Origin: m.Self(), Key: uint32(key)}, nil, &codec.StateOptions{Group: codec.Group(1 + i)}))
				}
			}
			time.Sleep(2 * time.Second)
			subscriber := s.join("big", 1, ignore)[0]
			before := cpuTime(b, s.pid)
			for i := range requests {
				must(b, subscriber.Subscribe(codec.Group(1000+i)).Wait(b.Context()))
			}
			b.ReportMetric(float64((cpuTime(b, s.pid)-before).Microseconds())/requests, "µs/subscription")
		})
	}
}
