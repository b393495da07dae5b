package ws

import (
	"crypto/rand"
	"crypto/sha256"
	"sync"
	"time"

	"github.com/tickrelay/tickrelay/codec"
)

const secretSize = 32

var (
	errUnknownSecret  = codec.Reset.With("the relay knows no session with this secret; its seat may have timed out")
	errResumedTooSoon = codec.TryAgain.With("the session's earlier connections are still closing")
	errCut            = codec.TryAgain.With("the connection failed")
)

// digest stands for a secret, so that the time a look-up takes says nothing about it.
type digest [sha256.Size]byte

// secrets finds the sessions that can be resumed. Each has at most two entries.
type secrets struct{ gateways sync.Map }

func (s *secrets) find(secret []byte) *gateway {
	found, _ := s.gateways.Load(digest(sha256.Sum256(secret)))
	g, _ := found.(*gateway)
	return g
}

func (s *secrets) issue(g *gateway) ([]byte, digest) {
	secret := make([]byte, secretSize)
	rand.Read(secret)
	name := digest(sha256.Sum256(secret))
	s.gateways.Store(name, g)
	return secret, name
}

func (s *secrets) revoke(name *digest) {
	s.gateways.Delete(*name)
	*name = digest{}
}

// resume moves the session to a new connection. The secret that was used stays valid until the client
// speaks again, which shows that the new one has reached it.
func (g *gateway) resume(now time.Duration, s *socket, c *command) {
	used := digest(sha256.Sum256(c.Secret))
	oldest := g.window.lastSeq - int64(len(g.window.frames))
	switch {
	case used != g.secret && used != g.usedSecret:
		s.refuse(errUnknownSecret)
		return
	case c.Seq < oldest || c.Seq > g.window.lastSeq:
		s.refuse(codec.ProtocolError.With("seq must be from %d to %d", oldest, g.window.lastSeq))
		return
	case g.unwritten() > g.window.bytes+allowance:
		// Each resume copies the window for a socket that may never take it.
		s.end(errResumedTooSoon)
		return
	case used == g.secret:
		g.handler.secrets.revoke(&g.usedSecret)
	default:
		g.handler.secrets.revoke(&g.secret)
	}
	if g.socket != nil {
		g.socket.end(codec.Reset.With("the session has moved to another connection"))
	}
	g.usedSecret = used
	g.inbox, g.inboxCost = nil, 0 // the client sends again what was not taken
	g.window.acknowledge(now, c.Seq)
	g.attach(now, s)
	for _, frame := range g.window.frames {
		s.send(encodeFrame(g.header(now, frame.seq), frame.reliable))
	}
}
