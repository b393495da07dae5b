package websock

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"net/http"

	"github.com/coder/websocket"
)

// upgraded is a connection after its handshake.
type upgraded struct {
	conn        net.Conn
	subprotocol string
	early       []byte // what the client sent behind its request
}

// upgrade has the library check and answer the request, and keeps the connection from it.
func upgrade(w http.ResponseWriter, r *http.Request, subprotocols []string) (upgraded, error) {
	keeper := &connKeeper{ResponseWriter: w}
	unused, err := websocket.Accept(keeper, r, &websocket.AcceptOptions{
		Subprotocols:       subprotocols,
		InsecureSkipVerify: true, // the origin is the caller's to check
	})
	if err != nil {
		return upgraded{}, err
	}
	keeper.kept.subprotocol = unused.Subprotocol()
	_ = unused.CloseNow() // closes only the decoy
	return keeper.kept, nil
}

// connKeeper hands a decoy to whoever hijacks it.
type connKeeper struct {
	http.ResponseWriter
	kept upgraded
}

// Hijack implements http.Hijacker.
func (k *connKeeper) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	if lazy, ok := k.ResponseWriter.(interface{ WriteHeaderNow() }); ok {
		lazy.WriteHeaderNow() // for routers that hold the status back
	}
	conn, buffered, err := http.NewResponseController(k.ResponseWriter).Hijack()
	if err != nil {
		return nil, nil, err
	}
	_ = buffered.Flush() // the first read meets a broken connection too
	early, _ := buffered.Peek(buffered.Reader.Buffered())
	k.kept = upgraded{conn: conn, early: bytes.Clone(early)}
	decoy, _ := net.Pipe()
	return decoy, bufio.NewReadWriter(bufio.NewReaderSize(decoy, 1), bufio.NewWriterSize(io.Discard, 1)), nil
}
