package ws

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"time"

	"github.com/coder/websocket"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/session"
	"github.com/tickrelay/tickrelay/internal/wsconn"
	"github.com/tickrelay/tickrelay/relay/internal/transport"
)

// datagramSilence ends a connection whose client, which sends a keepalive each second, is gone. Its
// session is the relay's business, and may go on over another.
const datagramSilence = 30 * time.Second

// serveDatagrams passes a client's own datagrams to the relay, and the relay's back.
func (h *Handler) serveDatagrams(socket *websocket.Conn, remote netip.AddrPort) {
	conn := wsconn.New(socket, nil, net.TCPAddrFromAddrPort(remote), h.memory.queues)
	defer conn.Wait()
	defer conn.Close()
	defer context.AfterFunc(h.ctx, func() { _ = conn.Close() })()
	refuse := func(refusal *codec.Error) {
		h.logRefusal(remote, refusal)
		closeWith(socket, refusal)
	}
	silence := time.AfterFunc(h.config.HelloTimeout, func() { refuse(codec.Timeout.With("the client sent nothing")) })
	defer silence.Stop()
	path := &transport.Stream{Remote: remote, Deliver: func(datagram []byte) {
		if !conn.Push(datagram) {
			h.countDrop()
		}
	}}
	for buffer := make([]byte, session.MaxDatagram+1); ; {
		n, err := conn.Read(buffer)
		if err == nil && n < session.MinClientPacket {
			err = codec.ProtocolError.With("a datagram has at least %d bytes", session.MinClientPacket)
		}
		if err != nil {
			if refusal, typed := errors.AsType[*codec.Error](err); typed {
				refuse(refusal)
			}
			return
		}
		silence.Reset(datagramSilence)
		h.relay.Receive(path, buffer[:n])
	}
}
