package ws

import (
	"crypto/rand"
	"crypto/sha256"
	"sync"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay/internal/framing"
)

const secretSize = 32

// digest stands for a secret, so that the time a look-up takes says nothing about it.
type digest [sha256.Size]byte

// secrets finds the sessions that can be resumed. Each has at most two entries, and a third while it resumes.
type secrets struct{ sessions sync.Map }

func (s *secrets) find(secret []byte) *browserSession {
	found, _ := s.sessions.Load(digest(sha256.Sum256(secret)))
	session, _ := found.(*browserSession)
	return session
}

func (s *secrets) issue(to *browserSession) ([]byte, digest) {
	secret := make([]byte, secretSize)
	rand.Read(secret)
	name := digest(sha256.Sum256(secret))
	s.sessions.Store(name, to)
	return secret, name
}

func (s *secrets) revoke(name *digest) {
	s.sessions.Delete(*name)
	*name = digest{}
}

// attach gives the session a socket and a new secret. The caller has the lock.
func (s *browserSession) attach(socket *socket, seq int64) *codec.Error {
	secret, name := s.handler.secrets.issue(s)
	if refusal := s.wire.Attach(s.handler.relay.Clock(), socket, socket.remote, seq, secret); refusal != nil {
		s.handler.secrets.revoke(&name)
		return refusal
	}
	s.socket, s.secret = socket, name
	return nil
}

// resume moves the session to a new connection. The secret that was used stays valid until the client
// speaks again, which shows that the new one has reached it.
func (s *browserSession) resume(socket *socket, secret []byte, seq int64) *codec.Error {
	s.mu.Lock()
	defer s.mu.Unlock()
	used, unused := digest(sha256.Sum256(secret)), s.secret
	switch used {
	case s.secret:
		unused = s.usedSecret
	case s.usedSecret:
	default:
		return framing.ErrGone
	}
	if refusal := s.attach(socket, seq); refusal != nil {
		return refusal
	}
	s.handler.secrets.revoke(&unused)
	s.usedSecret = used
	return nil
}

// confirmSecret follows the first message after a resume.
func (s *browserSession) confirmSecret(on *socket) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if on == s.socket {
		s.handler.secrets.revoke(&s.usedSecret)
	}
}
