package loadtest_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tickrelay/tickrelay/loadtest"
)

const restartBots, restartRoomSize = 8000, 8

// restarting is a relay that is stopped and started again.
type restarting struct {
	*testing.B
	roomsFile, admin string
	took             sync.Map // by the message in the log
}

// BenchmarkRestart reports the times that the relay logs, the time from SIGTERM until every bot has a session
// again, and the longest delay of any message. The bots send once a second, since they share the relay's cores.
func BenchmarkRestart(b *testing.B) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	must(b, err)
	must(b, free.Close())
	r := &restarting{B: b, roomsFile: filepath.Join(b.TempDir(), "rooms"), admin: free.Addr().String()}
	address, pid := r.serve()

	measuring := make(chan struct{})
	var report loadtest.Report
	var playing sync.WaitGroup
	playing.Go(func() {
		begin := sync.OnceFunc(func() { close(measuring) })
		defer begin()
		report, err = loadtest.Run(b.Context(), loadtest.Config{
			Addresses: []string{address}, Bots: restartBots, RoomSize: restartRoomSize, Rate: 1, Mode: "ordered",
			Duration: 15 * time.Second, OnProgress: whenMeasuring(begin),
		})
	})
	<-measuring
	time.Sleep(2 * time.Second)

	began := time.Now()
	must(b, syscall.Kill(pid, syscall.SIGTERM))
	must(b, unix.Waitid(unix.P_PID, pid, nil, unix.WEXITED|unix.WNOWAIT, nil))
	b.ReportMetric(float64(time.Since(began).Milliseconds()), "exit-ms")
	r.serve("--listen", address)
	for !r.hasEverySession() {
		if time.Sleep(50 * time.Millisecond); time.Since(began) > time.Minute {
			b.Fatal("not every bot came back")
		}
	}
	b.ReportMetric(float64(time.Since(began).Milliseconds()), "all-back-ms")

	playing.Wait()
	if must(b, err); report.Broken() || report.Missing > 0 {
		b.Error(report)
	}
	b.ReportMetric(report.Latency.Max, "longest-delay-ms")
	b.ReportMetric(r.logged("saved the rooms"), "save-ms")
	b.ReportMetric(r.logged("restored the rooms"), "restore-ms")
	b.ReportMetric(0, "ns/op")
}

func (r *restarting) serve(flags ...string) (address string, pid int) {
	log, logWriter := io.Pipe()
	r.Cleanup(func() { logWriter.Close() })
	go func() {
		for lines := bufio.NewScanner(log); lines.Scan(); {
			var line struct{ Message, Took string }
			if json.Unmarshal(lines.Bytes(), &line) == nil && line.Took != "" {
				r.took.Store(line.Message, line.Took)
			}
		}
	}()
	return startServe(r, logWriter, append(flags, "--rooms-file", r.roomsFile, "--admin", r.admin, "--max-sessions-per-address", "16384")...)
}

func (r *restarting) hasEverySession() bool {
	answer, err := http.Get("http://" + r.admin + "/metrics")
	if err != nil {
		return false // it does not listen yet
	}
	defer answer.Body.Close()
	metrics, err := io.ReadAll(answer.Body)
	must(r, err)
	return strings.Contains(string(metrics), fmt.Sprintf("\ntickrelay_sessions %d\n", restartBots))
}

func (r *restarting) logged(message string) (millis float64) {
	text, _ := r.took.Load(message)
	took, err := time.ParseDuration(fmt.Sprint(text))
	must(r, err)
	return float64(took.Milliseconds())
}
