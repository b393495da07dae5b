package relay

import (
	"net/netip"
	"sync"
	"time"

	"github.com/tickrelay/tickrelay/backpressure"
	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/session"
	"github.com/tickrelay/tickrelay/relay/internal/meter"
	"github.com/tickrelay/tickrelay/relay/internal/transport"
)

const (
	halfOpenLife         = 6 * time.Second // just over a client's patience
	maxHalfOpen          = 4096
	maxHalfOpenPerPrefix = 512
	maxQueuedHandshakes  = 256
)

var (
	// A handshake costs far more than a packet, so an address that is not proven gets few.
	unprovenHandshakes = backpressure.Rate{PerSecond: 20, Burst: 64}
	provenHandshakes   = backpressure.Rate{PerSecond: 1500, Burst: 512}
	// Retries, refusals and resets are cheap, but not free.
	statelessAnswers = backpressure.Rate{PerSecond: 20_000, Burst: 2000}
)

// attempt is a handshake from its hello until the session's first packet.
type attempt struct {
	hello   session.Hello
	from    path
	expires time.Duration
	welcome []byte
	session *Session
}

// attemptKey includes the path: only who got the welcome there can use the session, which proves the address.
type attemptKey struct {
	hello  session.HelloKey
	remote netip.AddrPort
	stream *transport.Stream
}

func (a *attempt) key() attemptKey { return attemptKey{a.hello.Key(), a.from.Remote, a.from.stream} }

type handshakes struct {
	mu                        sync.Mutex
	byKey                     map[attemptKey]*attempt
	bySession                 map[*Session]*attempt
	byPrefix                  map[netip.Prefix]int
	unproven, proven, answers backpressure.Quota
	queue                     chan *attempt
}

func (h *handshakes) init() {
	h.byKey, h.bySession, h.byPrefix = map[attemptKey]*attempt{}, map[*Session]*attempt{}, map[netip.Prefix]int{}
	h.queue = make(chan *attempt, maxQueuedHandshakes)
}

func (h *handshakes) mayAnswer(now time.Duration) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.answers.Take(now, statelessAnswers, 1)
}

// receiveHello returns why the hello was dropped, or meter.NotDropped.
func (s *Server) receiveHello(now time.Duration, from path, hello session.Hello) meter.Cause {
	answer, cause := s.answerHello(now, from, &hello)
	if answer != nil {
		if !s.handshakes.mayAnswer(now) {
			return meter.HandshakeLoad
		}
		s.reply(&from, answer)
	}
	return cause
}

func (s *Server) answerHello(now time.Duration, from path, hello *session.Hello) ([]byte, meter.Cause) {
	if !hello.Supported() {
		return hello.AppendRefusal(nil, codec.WrongVersion), meter.NotDropped
	}
	h, prefix := &s.handshakes, prefixOf(from.Remote)
	h.mu.Lock()
	defer h.mu.Unlock()
	if known := h.byKey[attemptKey{hello.Key(), from.Remote, from.stream}]; known != nil {
		return known.welcome, meter.NotDropped
	}
	if reason := s.admits(now, prefix); reason != "" {
		return hello.AppendRefusal(nil, reason), meter.NotDropped
	}
	if from.stream == nil && !s.responder.HasCookie(now, hello, from.Remote) && !h.unproven.Take(now, unprovenHandshakes, 1) {
		return s.responder.AppendRetry(nil, now, hello, from.Remote), meter.NotDropped
	}
	if len(h.byKey) >= maxHalfOpen || h.byPrefix[prefix] >= maxHalfOpenPerPrefix || len(h.queue) == cap(h.queue) ||
		!h.proven.Take(now, provenHandshakes, 1) {
		return nil, meter.HandshakeLoad
	}
	a := &attempt{hello: *hello, from: from, expires: now + halfOpenLife}
	h.byKey[attemptKey{hello.Key(), from.Remote, from.stream}] = a
	h.byPrefix[prefix]++
	h.queue <- a
	return nil, meter.NotDropped
}

// admits returns why a new session from the prefix would be refused, or "".
func (s *Server) admits(now time.Duration, prefix netip.Prefix) codec.Reason {
	switch {
	case s.closing.Load():
		return codec.Shutdown
	case s.buffered.Account().Load() > s.limits.Memory:
		return codec.RelayFull
	}
	return s.sessions.admits(now, prefix, &s.config)
}

func (s *Server) acceptHandshakes(stop <-chan struct{}) {
	for {
		select {
		case a := <-s.handshakes.queue:
			s.accept(a)
		case <-stop:
			return
		}
	}
}

func (s *Server) accept(a *attempt) {
	keys, welcome, err := s.responder.Accept(&a.hello)
	if err != nil {
		s.counters.Drop(meter.Malformed, 1)
		return
	}
	s.counters.Handshakes.Add(1)
	client, h := newSession(s, &keys, a.from), &s.handshakes
	h.mu.Lock()
	added := h.byKey[a.key()] == a && s.sessions.add(client)
	if added {
		a.session, a.welcome, h.bySession[client] = client, welcome, a
	}
	h.mu.Unlock()
	if added {
		s.reply(&a.from, welcome)
	}
}

func (h *handshakes) forget(a *attempt) {
	prefix := prefixOf(a.from.Remote)
	if h.byPrefix[prefix]--; h.byPrefix[prefix] == 0 {
		delete(h.byPrefix, prefix)
	}
	delete(h.byKey, a.key())
	delete(h.bySession, a.session)
}

func (s *Server) expireHandshakes(now time.Duration) {
	h := &s.handshakes
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, a := range h.byKey {
		if now >= a.expires {
			if h.forget(a); a.session != nil {
				s.sessions.remove(a.session)
			}
		}
	}
}

// establish gives a session its lobby when its first packet proves the handshake. It reports false if
// that came too late.
func (s *Server) establish(now time.Duration, client *Session) bool {
	h := &s.handshakes
	h.mu.Lock()
	defer h.mu.Unlock()
	a := h.bySession[client]
	if a == nil {
		return client.home.Load() != nil
	}
	h.forget(a)
	client.began, client.heard = now, now
	refusal, evicted := s.sessions.register(now, client, &s.config)
	if s.closing.Load() {
		refusal = codec.Shutdown
	}
	s.lobbyOf(client).adopt(client, func(now time.Duration) {
		if refusal != "" {
			client.close(now, &codec.Error{Reason: refusal})
		}
	})
	if evicted != nil {
		evicted.post(func(now time.Duration) {
			evicted.close(now, codec.RelayFull.With("the relay is full, and this session never joined a room"))
		})
	}
	return true
}

func (s *Server) lobbyOf(client *Session) *cell {
	// Few sessions share few lobbies, so that their keepalives share passes.
	inUse := min(len(s.lobbies), 1+s.sessions.count()/lobbySize)
	return s.lobbies[client.id%uint64(inUse)]
}
