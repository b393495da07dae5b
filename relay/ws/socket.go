package ws

import (
	"net/netip"
	"sync"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/feed"
	"github.com/tickrelay/tickrelay/relay/internal/framing"
	"github.com/tickrelay/tickrelay/relay/internal/websock"
)

// socket is one connection that speaks commands and events. A session may have several, one after another.
// It is a [framing.Socket].
type socket struct {
	conn   *websock.Conn
	remote netip.AddrPort
	memory *memory

	mu            sync.Mutex
	onMeter, part feed.Charge // for what is unwritten
}

func (s *socket) Write(head, body []byte) {
	s.conn.Write(head, body)
	s.chargeUnwritten()
}

func (s *socket) WriteFragment(first, last bool, head, body []byte) {
	s.conn.WriteFragment(first, last, head, body)
	s.chargeUnwritten()
}

func (s *socket) Unwritten() int { return s.conn.Unwritten() }

func (s *socket) Silence() time.Duration { return s.conn.Silence() }

func (s *socket) End(reason *codec.Error) { closeSocket(s.conn, reason) }

func (s *socket) chargeUnwritten() {
	s.mu.Lock()
	defer s.mu.Unlock()
	unwritten := s.conn.Unwritten()
	s.onMeter.Set(s.memory.meter.Account(), unwritten)
	s.part.Set(s.memory.frames.Account(), unwritten)
}

// refuse ends a connection that has no session.
func (s *socket) refuse(reason *codec.Error) {
	s.Write(nil, framing.Refusal(reason))
	s.End(reason)
}

func closeSocket(conn *websock.Conn, reason *codec.Error) {
	status := websock.PolicyViolation
	switch reason.Reason {
	case codec.Left, codec.Redirected:
		status = websock.Normal
	case codec.Shutdown:
		status = websock.GoingAway
	case codec.MessageTooLarge:
		status = websock.TooBig
	}
	conn.Close(status, closeText(reason))
}

// closeText has a prefix, since a proxy closes with words of its own.
func closeText(reason *codec.Error) string { return "tickrelay " + reason.Error() }

// isOnPurpose tells a client that has left from a connection that was cut, or is to be replaced.
func isOnPurpose(status websock.Status) bool {
	return status == websock.Normal || status == websock.GoingAway || status == websock.NoStatus
}
