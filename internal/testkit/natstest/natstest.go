// Package natstest runs a real NATS server inside a test, on loopback, and breaks the links to it.
package natstest

import (
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// Server is a NATS server with JetStream, which keeps its address across restarts.
type Server struct {
	t       testing.TB
	options *server.Options
	running *server.Server
	address atomic.Pointer[net.TCPAddr] // nil while it is stopped
	door    *Link
}

// Start runs a server until the test ends. configure may be nil.
func Start(t testing.TB, configure func(*server.Options)) *Server {
	s := &Server{t: t, options: &server.Options{Host: "127.0.0.1", Port: -1, JetStream: true, StoreDir: t.TempDir(), NoSigs: true, NoLog: true}}
	if configure != nil {
		configure(s.options)
	}
	s.door = s.NewLink() // a port that is given up, even briefly, may go to another test
	t.Cleanup(s.Stop)
	s.Restart()
	return s
}

// URL returns where to connect.
func (s *Server) URL() string { return s.door.URL() }

// Stop shuts the server down.
func (s *Server) Stop() {
	if s.running != nil {
		s.address.Store(nil)
		s.running.Shutdown()
		s.running.WaitForShutdown()
		s.running = nil
	}
}

// Forget makes the next start one with an empty disk.
func (s *Server) Forget() { s.options.StoreDir = s.t.TempDir() }

// Restart stops the server if it runs, and starts it.
func (s *Server) Restart() {
	s.Stop()
	started, err := server.NewServer(s.options.Clone())
	if err != nil {
		s.t.Fatal(err)
	}
	s.running = started
	if started.Start(); !started.ReadyForConnections(time.Minute) {
		s.t.Fatal("NATS did not start")
	}
	s.address.Store(started.Addr().(*net.TCPAddr))
}
