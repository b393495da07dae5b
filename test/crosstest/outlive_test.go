package crosstest

import (
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// The tests of this file run under test/lossy.sh, in a network of their own, where every port is free.

const lossyNATS = "127.0.0.1:4222"

// A relayProcess is today's serve, on one port for UDP and WebSocket, and the next for the admin API.
type relayProcess struct {
	venue
	t       *testing.T
	port    int
	flags   []string
	command *exec.Cmd
}

func newProgram(t *testing.T, name string) string {
	needEnv(t, "TICKRELAY_LOSSY")
	return filepath.Join(needEnv(t, "TICKRELAY_NEW_BUILD"), name)
}

func loopback(port int) string { return fmt.Sprint("127.0.0.1:", port) }

func startRestartingRelay(t *testing.T, port int) *relayProcess {
	r := &relayProcess{t: t, port: port, flags: []string{"--rooms-file", filepath.Join(t.TempDir(), "rooms")}}
	r.start()
	return r
}

func startNodes(t *testing.T, port int) (nodes [2]*relayProcess) {
	nats := exec.CommandContext(t.Context(), newProgram(t, "nats-server"), "--addr", "127.0.0.1", "--jetstream", "--store_dir", t.TempDir())
	if err := nats.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = nats.Wait() }) // the context has killed it
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if conn, err := net.Dial("tcp", lossyNATS); err == nil {
			conn.Close()
			break
		}
	}
	for i := range nodes {
		address := loopback(port + 2*i)
		nodes[i] = &relayProcess{t: t, port: port + 2*i, flags: []string{
			"--cluster", "nats://" + lossyNATS, "--move-rooms", "--advertise", address, "--advertise-ws", "ws://" + address,
		}}
		nodes[i].start()
	}
	return nodes
}

func (r *relayProcess) start() {
	r.t.Helper()
	args := []string{"serve", "--listen", loopback(r.port), "--ws", loopback(r.port), "--admin", loopback(r.port + 1), "--drain-timeout", "5m"}
	r.command, r.venue = startServe(r.t, newProgram(r.t, "tickrelay"), append(args, r.flags...), "admin")
}

func (r *relayProcess) terminate() {
	r.t.Helper()
	defer time.AfterFunc(patience, func() { _ = r.command.Process.Kill() }).Stop()
	if err := r.command.Process.Signal(syscall.SIGTERM); err != nil {
		r.t.Fatal(err)
	}
	if err := r.command.Wait(); err != nil {
		r.t.Fatalf("after SIGTERM: %v", err)
	}
}

func (r *relayProcess) admin(args ...string) (string, error) {
	output, err := exec.Command(r.command.Path, append([]string{"admin", "--addr", loopback(r.port + 1)}, args...)...).CombinedOutput()
	return string(output), err
}

// open creates a room on this very node. That is refused while the cluster is new.
func (r *relayProcess) open(room string) {
	r.t.Helper()
	r.repeat("create", room)
}

func (r *relayProcess) repeat(args ...string) {
	r.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(200 * time.Millisecond) {
		output, err := r.admin(args...)
		if err == nil {
			return
		}
		if !strings.Contains(output, "try_again") || time.Now().After(deadline) {
			r.t.Fatalf("admin %v: %v: %s", args, err, output)
		}
	}
}

// A match is one of each client in the room "cave", all sending ordered messages.
type match struct {
	t       *testing.T
	members []*puppet
	sent    []string
	stop    func()
}

func startMatch(t *testing.T, v venue) *match {
	m := &match{t: t}
	for _, k := range builtClients("new", needEnv(t, "TICKRELAY_NEW_BUILD"), "") {
		m.members = append(m.members, enter(t, k, v.address(k), k.name, "cave"))
	}
	stop := make(chan struct{})
	var sending sync.WaitGroup
	sending.Go(func() { m.send(stop) })
	m.stop = sync.OnceFunc(func() {
		close(stop)
		sending.Wait()
	})
	t.Cleanup(m.stop)
	m.play()
	return m
}

func (m *match) send(stop <-chan struct{}) {
	for n := 0; ; n++ {
		select {
		case <-stop:
			return
		case <-time.After(20 * time.Millisecond):
		}
		message := data("%d", n)
		if n%25 == 0 {
			message = noise(n, 8<<10) // so that fragments are under way too
		}
		m.sent = append(m.sent, message)
		for _, p := range m.members {
			if result := p.do("send 3 0 %s", message); result != "ok" {
				m.t.Errorf("%s: message %d: %s", p.name, n, result)
				return
			}
		}
	}
}

// play returns when everyone has heard a second's worth more from all others.
func (m *match) play() {
	m.t.Helper()
	for _, p := range m.members {
		want := len(p.events("message")) + 50*(len(m.members)-1)
		p.until("more messages", func() bool { return len(p.events("message")) >= want })
	}
}

func (m *match) finish() {
	m.t.Helper()
	m.stop()
	for i, p := range m.members {
		for j := range m.members {
			if j == i {
				continue
			}
			p.until("the last message", func() bool { return len(p.events("message %d", j+1)) >= len(m.sent) })
			if !slices.Equal(p.events("message %d 3 0", j+1), m.sent) {
				m.t.Errorf("%s did not get the messages of %s once and in order", p.name, m.members[j].name)
			}
		}
		p.never("closed", "left", "member_left", "notice")
		if joins := len(p.events("joined")); joins != 1 {
			m.t.Errorf("%s has joined %d times", p.name, joins)
		}
	}
	m.t.Logf("%d clients each sent %d messages", len(m.members), len(m.sent))
}

func TestLossyRestartsLoseNothing(t *testing.T) {
	r := startRestartingRelay(t, 7000)
	m := startMatch(t, r.venue)
	for range 3 {
		r.terminate()
		r.start()
		m.play()
	}
	m.finish()
}

func TestLossyMovesLoseNothing(t *testing.T) {
	nodes := startNodes(t, 7010)
	nodes[0].open("cave")
	m := startMatch(t, nodes[0].venue)
	nodes[0].repeat("move", "cave", loopback(nodes[1].port))
	m.play()
	nodes[1].repeat("move", "cave")
	m.play()
	nodes[0].terminate()
	m.play()
	m.finish()
}

func TestLossyOldClientsFollowAMovedRoom(t *testing.T) {
	nodes := startNodes(t, 7020)
	nodes[0].open("cave")
	var members []*puppet
	for _, k := range builtClients("old", needEnv(t, "TICKRELAY_OLD_BUILD"), "") {
		members = append(members, enter(t, k, nodes[0].address(k), k.name, "cave"))
	}
	code := members[0].do("code")
	nodes[0].repeat("move", "cave")
	for _, p := range members {
		p.wait("left redirected")
		p.wait("synced")
		p.expect(code, "code")
	}
}
