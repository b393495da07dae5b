package client

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptrace"
	"strings"
	"time"

	"github.com/coder/websocket"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/wsconn"
)

// A cut WebSocket is dialled again at once, and then with pauses that double.
const (
	firstRedialPause = 50 * time.Millisecond
	maxRedialPause   = time.Second
)

func (c *Client) dialWebSocket(ctx context.Context, url string) (net.Conn, error) {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, DialContext: c.config.Dial, TLSClientConfig: c.config.TLS.Clone()}
	defer transport.CloseIdleConnections()
	var tcp net.Conn
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) { tcp = got.Conn }})
	socket, response, err := websocket.Dial(ctx, url, &websocket.DialOptions{ //nolint:bodyclose // the library closes it
		Subprotocols: []string{wsconn.Subprotocol},
		// An HTTP redirect could lead from wss:// to ws://, and so give a token away.
		HTTPClient: &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }},
	})
	if err != nil {
		if refusal := refusalIn(response); refusal != nil {
			return nil, refusal
		}
		return nil, err
	}
	if socket.Subprotocol() != wsconn.Subprotocol {
		_ = socket.CloseNow() // nothing was sent
		return nil, fmt.Errorf("%s is a WebSocket, but not a relay's", url)
	}
	return wsconn.New(socket, tcp.LocalAddr(), tcp.RemoteAddr()), nil
}

// refusalIn tells a relay's reason from the error page of a proxy.
func refusalIn(response *http.Response) *codec.Error {
	if response == nil || response.Body == nil {
		return nil
	}
	body, _ := io.ReadAll(io.LimitReader(response.Body, 256)) // it is in memory
	switch reason, detail, _ := strings.Cut(strings.TrimSpace(string(body)), ": "); codec.Reason(reason) {
	case codec.RelayFull, codec.AddressLimit, codec.Shutdown:
		return &codec.Error{Reason: codec.Reason(reason), Detail: detail}
	}
	return nil
}

// redial replaces a WebSocket that has failed. To the session, that is a change of path like any other.
func (c *Client) redial(failed *wsconn.Conn) {
	_ = failed.Close() // it never fails
	failed.Wait()
	var pause time.Duration
	c.mu.Lock()
	if c.redialed > 0 && c.now() < c.redialed+maxRedialPause {
		pause = 4 * firstRedialPause // something takes connections only to cut them
	}
	c.mu.Unlock()
	for ; ; pause = min(max(2*pause, firstRedialPause), maxRedialPause) {
		select {
		case <-time.After(pause/2 + rand.N(pause/2+1)):
		case <-c.ctx.Done():
			return
		}
		c.mu.Lock()
		replaced := c.conn != net.Conn(failed)
		if !replaced {
			c.redialed = c.now()
		}
		c.mu.Unlock()
		if replaced || c.move(true) == nil {
			return
		}
	}
}
