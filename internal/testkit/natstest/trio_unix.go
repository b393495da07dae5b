//go:build unix

package natstest

import (
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tickrelay/tickrelay/internal/testkit/gotool"
)

// Trio is a cluster of three NATS processes, which are named 0, 1 and 2.
type Trio struct {
	t         testing.TB
	program   string
	clients   [3]string
	routes    [3]string
	processes [3]*exec.Cmd
}

// NewTrio builds the server's program, and starts none.
func NewTrio(t testing.TB) *Trio {
	trio := &Trio{t: t, program: filepath.Join(t.TempDir(), "nats-server")}
	gotool.Build(t, trio.program, "github.com/nats-io/nats-server/v2")
	// Each has a loopback address of its own, so that no other test takes its ports.
	for i := range trio.processes {
		trio.clients[i], trio.routes[i] = freeAddress(t, i), "nats://"+freeAddress(t, i+len(trio.processes))
	}
	return trio
}

func freeAddress(t testing.TB, host int) string {
	listener, err := net.Listen("tcp", fmt.Sprintf("127.0.42.%d:0", 1+host))
	if err != nil {
		t.Skipf("this system has only one loopback address: %v", err)
	}
	defer func() { _ = listener.Close() }()
	return listener.Addr().String()
}

// URL returns where to connect to one server.
func (c *Trio) URL(server int) string { return "nats://" + c.clients[server] }

// Start runs one server until the test ends, and waits until it listens.
func (c *Trio) Start(server int) {
	host, port, _ := net.SplitHostPort(c.clients[server])
	process := exec.CommandContext(c.t.Context(), c.program, "--name", strconv.Itoa(server), "--addr", host, "--port", port,
		"--jetstream", "--store_dir", c.t.TempDir(),
		"--cluster_name", "trio", "--cluster", c.routes[server], "--routes", strings.Join(c.routes[:], ","))
	if err := process.Start(); err != nil {
		c.t.Fatal(err)
	}
	c.processes[server] = process
	c.t.Cleanup(func() { _ = process.Wait() }) // the context has killed it
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if conn, err := net.Dial("tcp", c.clients[server]); err == nil {
			_ = conn.Close()
			return
		}
	}
	c.t.Fatalf("NATS server %d did not start", server)
}

// Signal freezes a server with SIGSTOP, or kills it.
func (c *Trio) Signal(server int, signal syscall.Signal) {
	if err := c.processes[server].Process.Signal(signal); err != nil {
		c.t.Fatal(err)
	}
}
