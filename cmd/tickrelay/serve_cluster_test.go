package main

import (
	"bufio"
	"encoding/json"
	"flag"
	"net"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tickrelay/tickrelay/internal/testkit/fixture"
	"github.com/tickrelay/tickrelay/internal/testkit/gotool"
	"github.com/tickrelay/tickrelay/internal/testkit/natstest"
)

var clusterFullLoad = flag.Bool("cluster-full-load", false, "load-test the cluster with unreliable messages, which needs a quiet machine")

// startClusterNode runs serve on a free port, and returns its address when it has joined.
func startClusterNode(t *testing.T, binary, url string) string {
	for range 5 { // another test may take the port first
		free := fixture.Must(net.ListenPacket("udp", "127.0.0.1:0"))
		address := free.LocalAddr().String()
		_ = free.Close()
		command := exec.Command(binary, "serve", "--listen", address, "--cluster", url, "--advertise", address)
		lines := bufio.NewScanner(fixture.Must(command.StdoutPipe()))
		if err := command.Start(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _, _ = command.Process.Kill(), command.Wait() })
		for lines.Scan() {
			if lines.Text() == "cluster tickrelay as "+address {
				return address
			}
		}
	}
	t.Fatal("the node did not start")
	return ""
}

func TestClusterSpreadsALoadTest(t *testing.T) {
	binary := filepath.Join(t.TempDir(), "tickrelay.exe")
	gotool.Build(t, binary, ".")
	url := natstest.Start(t, nil).URL()
	nodes := []string{startClusterNode(t, binary, url), startClusterNode(t, binary, url), startClusterNode(t, binary, url)}
	conn := fixture.Must(nats.Connect(url, nats.Timeout(time.Minute)))
	defer conn.Close()
	claims := fixture.Must(conn.SubscribeSync("$KV.tickrelay.room.>"))
	fixture.Must(fixture.Must(jetstream.New(conn)).AccountInfo(t.Context())) // a round trip, after which the subscription stands

	load := []string{"--bots", "96", "--room-size", "2", "--mode", "ordered", "--duration", "1s"}
	if *clusterFullLoad {
		load = []string{"--bots", "384", "--room-size", "8"}
	}
	command := exec.Command(binary, append([]string{"loadtest", "--json", "--addr", strings.Join(nodes, ",")}, load...)...)
	command.Stderr = t.Output()
	output, err := command.Output()
	var report struct{ Delivered float64 }
	if err != nil || json.Unmarshal(output, &report) != nil || report.Delivered < 0.999 {
		t.Errorf("%v: %s", err, output)
	}

	holders, rooms := map[string]string{}, map[string]int{}
	for len(holders) < 48 {
		write := fixture.Must(claims.NextMsg(time.Minute))
		var claim struct {
			Lease    string
			Reserved bool
		}
		// Attempts show here too, so the last writer counts.
		if json.Unmarshal(write.Data, &claim) == nil && !claim.Reserved {
			holders[write.Subject] = claim.Lease
		}
	}
	for _, lease := range holders {
		if rooms[lease]++; rooms[lease] == 25 {
			t.Error("a node holds more than half of the rooms")
		}
	}
	t.Logf("delivered %v; rooms by node: %v", report.Delivered, rooms)
}
