package natstest

import (
	"net"
	"sync/atomic"
	"time"
)

// Link is a way to the server that counts its bytes, and can be cut.
type Link struct {
	Up, Down atomic.Int64 // bytes to the server, and from it
	server   *Server
	listener net.Listener
	cut      atomic.Bool
}

// NewLink opens a link until the test ends.
func (s *Server) NewLink() *Link {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		s.t.Fatal(err)
	}
	l := &Link{server: s, listener: listener}
	s.t.Cleanup(func() {
		l.Cut(false)
		_ = listener.Close()
	})
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go l.serve(conn)
		}
	}()
	return l
}

// URL returns where to connect.
func (l *Link) URL() string { return "nats://" + l.listener.Addr().String() }

// Cut holds back all bytes without closing anything, as a failed network does. They arrive late when it is undone.
func (l *Link) Cut(cut bool) { l.cut.Store(cut) }

func (l *Link) serve(client net.Conn) {
	defer client.Close()
	address := l.server.address.Load()
	if address == nil {
		return
	}
	server, err := net.DialTCP("tcp", nil, address)
	if err != nil {
		return
	}
	go l.carry(server, client, &l.Up)
	l.carry(client, server, &l.Down)
}

func (l *Link) carry(to, from net.Conn, count *atomic.Int64) {
	defer to.Close()
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		for l.cut.Load() {
			time.Sleep(10 * time.Millisecond)
		}
		count.Add(int64(n))
		if _, failed := to.Write(buffer[:n]); err != nil || failed != nil {
			return
		}
	}
}
