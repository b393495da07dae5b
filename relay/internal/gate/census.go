package gate

import (
	"container/list"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay/internal/engine"
	"github.com/tickrelay/tickrelay/relay/internal/transport"
)

// evictionGrace is the time that a session has to join a room before a full relay may give its place away.
const evictionGrace = 2 * time.Second

// network is a prefix in eight bytes. IPv4 addresses lie in IPv6's multicast range, from which nothing is sent.
type network [8]byte

func networkOf(prefix netip.Prefix) network {
	bytes := prefix.Addr().As16()
	if prefix.Addr().Is4() {
		return network{0xff, 0, 0, 0, bytes[12], bytes[13], bytes[14], bytes[15]}
	}
	return network(bytes[:8])
}

// census counts the established sessions, in all and by address. It is safe for concurrent use.
type census struct {
	most, mostPerAddress int
	total                atomic.Int64

	mu sync.Mutex
	// Both lists hold *client, oldest first. One that has joined a room moves over when a full relay next looks at it.
	newcomers, joined list.List
	byNetwork         map[network]int32
	reserved          []*client // beyond the limits, until they have carried on or closed
}

func (t *census) count() int { return int(t.total.Load()) }

func (t *census) all() []*engine.Session {
	t.mu.Lock()
	defer t.mu.Unlock()
	sessions := make([]*engine.Session, 0, t.count())
	for _, l := range []*list.List{&t.joined, &t.newcomers} {
		for e := l.Front(); e != nil; e = e.Next() {
			if s := &e.Value.(*client).Session; s.Established() {
				sessions = append(sessions, s)
			}
		}
	}
	return sessions
}

func (t *census) refusal(now time.Duration, prefix netip.Prefix) codec.Reason {
	t.mu.Lock()
	defer t.mu.Unlock()
	reason, _ := t.findPlace(now, prefix)
	return reason
}

// findPlace returns why there is no place for a new session, or else who would have to make way for it.
func (t *census) findPlace(now time.Duration, prefix netip.Prefix) (refusal codec.Reason, evicted *client) {
	if int(t.byNetwork[networkOf(prefix)]) >= t.mostPerAddress {
		return codec.AddressLimit, nil
	}
	if t.count() < t.most {
		return "", nil
	}
	if oldest := t.oldestUnjoined(); oldest != nil && now-oldest.began >= evictionGrace {
		return "", oldest
	}
	return codec.RelayFull, nil
}

func (t *census) oldestUnjoined() *client {
	for t.newcomers.Len() > 0 {
		c := t.newcomers.Front().Value.(*client)
		if !c.Session.HasJoined() {
			return c
		}
		t.newcomers.Remove(c.listed)
		c.listed = t.joined.PushBack(c)
	}
	return nil
}

func (t *census) add(now time.Duration, c *client) (refusal codec.Reason, evicted *client) {
	t.mu.Lock()
	defer t.mu.Unlock()
	refusal, evicted = t.findPlace(now, transport.PrefixOf(c.Session.Addr()))
	if refusal != "" {
		return refusal, nil
	}
	if evicted != nil {
		t.unlist(evicted)
	}
	t.list(now, c)
	return "", evicted
}

func (t *census) hasReservedPlace(places int) bool {
	if places == 0 {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.countReserved() < places
}

// addReserved counts the client whatever the limits, and reports whether one of that many places was free.
func (t *census) addReserved(now time.Duration, c *client, places int) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.countReserved() >= places {
		return false
	}
	t.reserved = append(t.reserved, c)
	t.list(now, c)
	return true
}

func (t *census) countReserved() int {
	t.reserved = slices.DeleteFunc(t.reserved, func(c *client) bool { return c.listed == nil || c.Session.HasJoined() })
	return len(t.reserved)
}

func (t *census) list(now time.Duration, c *client) {
	c.listed = t.newcomers.PushBack(c)
	c.began = now
	// A session that moves stays counted where it began, so that moving makes no room for more.
	c.network = networkOf(transport.PrefixOf(c.Session.Addr()))
	t.byNetwork[c.network]++
	t.total.Add(1)
}

func (t *census) remove(c *client) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.unlist(c)
}

func (t *census) unlist(c *client) {
	if c.listed == nil {
		return
	}
	t.newcomers.Remove(c.listed) // a list ignores an element of another
	t.joined.Remove(c.listed)
	c.listed = nil
	t.byNetwork[c.network]--
	if t.byNetwork[c.network] == 0 {
		delete(t.byNetwork, c.network)
	}
	t.total.Add(-1)
}
