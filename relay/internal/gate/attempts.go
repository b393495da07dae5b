package gate

import (
	"net/netip"
	"time"

	"github.com/tickrelay/tickrelay/internal/session"
	"github.com/tickrelay/tickrelay/relay/internal/transport"
)

const (
	halfOpenLife         = 6 * time.Second // just over a client's patience
	maxHalfOpen          = 4096
	maxHalfOpenPerPrefix = 512
)

// attempt is a handshake from its hello until the session's first packet.
type attempt struct {
	hello   session.Hello
	from    transport.Route
	expires time.Duration
	welcome []byte // these two are nil until it is accepted
	client  *client
}

// attemptKey includes the route: only who got the welcome there can use the session, which proves the address.
type attemptKey struct {
	hello  session.HelloKey
	remote netip.AddrPort
	stream *transport.Stream
}

func keyOf(hello *session.Hello, from *transport.Route) attemptKey {
	return attemptKey{hello.Key(), from.Remote, from.Stream}
}

func (a *attempt) key() attemptKey { return keyOf(&a.hello, &a.from) }

// attempts are the half-open handshakes.
type attempts struct {
	byKey    map[attemptKey]*attempt
	byID     map[uint64]*attempt
	byPrefix map[netip.Prefix]int
}

func newAttempts() attempts {
	return attempts{map[attemptKey]*attempt{}, map[uint64]*attempt{}, map[netip.Prefix]int{}}
}

func (t *attempts) hasRoomFor(prefix netip.Prefix, extra int) bool {
	return len(t.byKey) < maxHalfOpen+extra && t.byPrefix[prefix] < maxHalfOpenPerPrefix+extra
}

// has reports false for an attempt that has expired.
func (t *attempts) has(a *attempt) bool { return t.byKey[a.key()] == a }

func (t *attempts) begin(now time.Duration, hello *session.Hello, from transport.Route) *attempt {
	a := &attempt{hello: *hello, from: from, expires: now + halfOpenLife}
	t.byKey[a.key()] = a
	t.byPrefix[transport.PrefixOf(from.Remote)]++
	return a
}

func (t *attempts) forget(a *attempt) {
	prefix := transport.PrefixOf(a.from.Remote)
	t.byPrefix[prefix]--
	if t.byPrefix[prefix] == 0 {
		delete(t.byPrefix, prefix)
	}
	delete(t.byKey, a.key())
	if a.client != nil {
		delete(t.byID, a.client.Session.ID())
	}
}
