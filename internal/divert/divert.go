// Package divert makes TCP connections whose bytes can be sent another way after the fact. Under
// crypto/tls, one lets a WebSocket server take over the socket once the handshakes are done.
package divert

import (
	"io"
	"net"
)

// Listener accepts connections as a [*Conn].
type Listener struct{ net.Listener }

// Accept implements net.Listener.
func (l Listener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &Conn{Conn: conn, stream: conn}, nil
}

// Conn is an ordinary connection until it is diverted.
type Conn struct {
	net.Conn
	stream io.ReadWriter
}

// Divert gives all later reads and writes to stream. None may be under way.
func (c *Conn) Divert(stream io.ReadWriter) { c.stream = stream }

func (c *Conn) Read(b []byte) (int, error) { return c.stream.Read(b) }

func (c *Conn) Write(b []byte) (int, error) { return c.stream.Write(b) }
