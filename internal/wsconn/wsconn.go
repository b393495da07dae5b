// Package wsconn carries the datagrams of the UDP protocol over a WebSocket, one in each binary message.
package wsconn

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/datagram"
	"github.com/tickrelay/tickrelay/internal/session"
)

// Subprotocol names this use of a WebSocket.
const Subprotocol = "tickrelay.datagrams.v1"

const (
	// WriteQueue is a burst of the sender's budget. What does not fit is lost, and the sender slows down.
	WriteQueue = 256 << 10
	// WritePatience ends a connection whose peer has stopped reading, so that it cannot keep its queue for ever.
	WritePatience = 30 * time.Second
	// closeGrace is how long the last datagrams, which say why a session ends, may take to leave.
	closeGrace = 250 * time.Millisecond
)

// Conn is a client's WebSocket that behaves as a connected UDP socket, except that a read error is final.
// It has no deadlines.
type Conn struct {
	socket        *websocket.Conn
	local, remote net.Addr
	queue         *datagram.Queue
	ctx           context.Context
	cancel        context.CancelFunc
	closing       chan struct{}
	closeOnce     sync.Once
	written       chan struct{}
}

// New takes over the socket.
func New(socket *websocket.Conn, local, remote net.Addr) *Conn {
	c := &Conn{
		socket: socket, local: local, remote: remote, queue: datagram.NewQueue(WriteQueue),
		closing: make(chan struct{}), written: make(chan struct{}),
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	socket.SetReadLimit(-1) // Read has its own, with a reason
	go c.writeQueued()
	return c
}

func (c *Conn) writeQueued() {
	defer close(c.written)
	defer c.queue.Close()
	defer c.cancel()
	defer c.socket.CloseNow() //nolint:errcheck // nobody is left to tell
	stuck := time.AfterFunc(WritePatience, c.cancel)
	stuck.Stop()
	for open := true; open; {
		select {
		case <-c.queue.Ready():
		case <-c.closing:
			open = false
		}
		if !c.writeWaiting(stuck) {
			return
		}
	}
}

func (c *Conn) writeWaiting(stuck *time.Timer) (ok bool) {
	stuck.Reset(WritePatience)
	defer stuck.Stop()
	for datagram := range c.queue.Drain() {
		if c.socket.Write(c.ctx, websocket.MessageBinary, datagram) != nil {
			return false
		}
	}
	return true
}

// Read takes one datagram into b, which must be longer than any. A message that cannot be a datagram is a *[codec.Error].
func (c *Conn) Read(b []byte) (int, error) {
	kind, message, err := c.socket.Reader(context.Background())
	if err != nil {
		return 0, err
	}
	if kind != websocket.MessageBinary {
		return 0, codec.ProtocolError.With("messages must be binary")
	}
	n, err := io.ReadFull(message, b[:session.MaxDatagram+1])
	switch {
	case err == nil:
		return 0, codec.MessageTooLarge.With("a datagram has at most %d bytes", session.MaxDatagram)
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF): // one that was cut short fails its tag
		return n, nil
	}
	return 0, err
}

// Write queues a copy of the datagram, or drops it as a network might. It never blocks.
func (c *Conn) Write(datagram []byte) (int, error) {
	c.queue.Push(datagram)
	return len(datagram), nil
}

// Close never blocks. What is queued still goes out, if it can do so soon.
func (c *Conn) Close() error {
	c.closeOnce.Do(func() {
		close(c.closing)
		time.AfterFunc(closeGrace, c.cancel)
	})
	return nil
}

// Wait returns when the socket is closed, which is soon after [Conn.Close].
func (c *Conn) Wait() { <-c.written }

// LocalAddr returns the address of the TCP connection.
func (c *Conn) LocalAddr() net.Addr { return c.local }

// RemoteAddr returns the address of the TCP connection's peer, which may be a proxy.
func (c *Conn) RemoteAddr() net.Addr { return c.remote }

// SetDeadline is not supported.
func (*Conn) SetDeadline(time.Time) error { return errors.ErrUnsupported }

// SetReadDeadline is not supported.
func (*Conn) SetReadDeadline(time.Time) error { return errors.ErrUnsupported }

// SetWriteDeadline is not supported.
func (*Conn) SetWriteDeadline(time.Time) error { return errors.ErrUnsupported }
