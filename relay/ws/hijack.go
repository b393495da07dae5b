package ws

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/http"
)

var errConnectionEnded = errors.New("the connection ended")

// strictEnd hands over a connection whose end is not io.EOF. The WebSocket library reports that as the
// end of the message, so a cut in the middle of one would look like a malformed message, and cost the session.
type strictEnd struct{ http.ResponseWriter }

// Hijack implements http.Hijacker.
func (w strictEnd) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	if lazy, ok := w.ResponseWriter.(interface{ WriteHeaderNow() }); ok {
		lazy.WriteHeaderNow() // as the library does, for routers that hold the status back
	}
	conn, buffered, err := http.NewResponseController(w.ResponseWriter).Hijack()
	return strictEndConn{conn}, buffered, err
}

type strictEndConn struct{ net.Conn }

func (c strictEndConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	if errors.Is(err, io.EOF) {
		err = errConnectionEnded
	}
	return n, err
}
