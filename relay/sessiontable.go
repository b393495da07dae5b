package relay

import (
	"container/list"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tickrelay/tickrelay/codec"
)

// evictionGrace is the time that a session has to join a room before a full relay may give its place away.
const evictionGrace = 2 * time.Second

// prefixOf returns the addresses that count as one client: an IPv4 address, or an IPv6 /64.
func prefixOf(address netip.AddrPort) netip.Prefix {
	prefix, _ := address.Addr().WithZone("").Prefix(min(address.Addr().BitLen(), 64)) // the length is in range
	return prefix
}

// network is a prefix in eight bytes. IPv4 addresses lie in IPv6's multicast range, from which nothing is sent.
type network [8]byte

func networkOf(prefix netip.Prefix) network {
	bytes := prefix.Addr().As16()
	if prefix.Addr().Is4() {
		return network{0xff, 0, 0, 0, bytes[12], bytes[13], bytes[14], bytes[15]}
	}
	return network(bytes[:8])
}

// sessionTable finds sessions by connection ID, and counts those that are established.
type sessionTable struct {
	shards [64]struct {
		mu   sync.RWMutex
		byID map[uint64]*Session
		_    [32]byte // a cache line each
	}

	mu               sync.Mutex
	joined, unjoined list.List // of *Session, oldest first
	byPrefix         map[network]int32
	established      atomic.Int64
}

func (t *sessionTable) find(id uint64) *Session {
	shard := &t.shards[id%uint64(len(t.shards))]
	shard.mu.RLock()
	s := shard.byID[id]
	shard.mu.RUnlock()
	return s
}

func (t *sessionTable) add(s *Session) bool {
	shard := &t.shards[s.id%uint64(len(t.shards))]
	shard.mu.Lock()
	defer shard.mu.Unlock()
	if shard.byID[s.id] != nil {
		return false
	}
	if shard.byID == nil {
		shard.byID = map[uint64]*Session{}
	}
	shard.byID[s.id] = s
	return true
}

func (t *sessionTable) remove(s *Session) {
	shard := &t.shards[s.id%uint64(len(t.shards))]
	shard.mu.Lock()
	defer shard.mu.Unlock()
	delete(shard.byID, s.id)
}

func (t *sessionTable) count() int { return int(t.established.Load()) }

// all returns the established sessions.
func (t *sessionTable) all() []*Session {
	t.mu.Lock()
	defer t.mu.Unlock()
	sessions := make([]*Session, 0, t.count())
	for _, l := range []*list.List{&t.joined, &t.unjoined} {
		for e := l.Front(); e != nil; e = e.Next() {
			if s := e.Value.(*Session); s.home.Load() != nil {
				sessions = append(sessions, s)
			}
		}
	}
	return sessions
}

func (t *sessionTable) admits(now time.Duration, prefix netip.Prefix, config *Config) codec.Reason {
	t.mu.Lock()
	defer t.mu.Unlock()
	reason, _ := t.place(now, prefix, config)
	return reason
}

// place returns why there is no place for a new session, or else who would have to make way for it.
func (t *sessionTable) place(now time.Duration, prefix netip.Prefix, config *Config) (codec.Reason, *Session) {
	switch oldest := t.unjoined.Front(); {
	case int(t.byPrefix[networkOf(prefix)]) >= config.MaxSessionsPerAddress:
		return codec.AddressLimit, nil
	case t.count() < config.MaxSessions:
		return "", nil
	case oldest != nil && now-oldest.Value.(*Session).began >= evictionGrace:
		return "", oldest.Value.(*Session)
	}
	return codec.RelayFull, nil
}

func (t *sessionTable) register(now time.Duration, s *Session, config *Config) (refusal codec.Reason, evicted *Session) {
	t.mu.Lock()
	defer t.mu.Unlock()
	prefix := prefixOf(s.Addr())
	if refusal, evicted = t.place(now, prefix, config); refusal != "" {
		return refusal, nil
	}
	if evicted != nil {
		t.unlist(evicted)
	}
	if t.byPrefix == nil {
		t.byPrefix = map[network]int32{}
	}
	// A session that moves stays counted where it began, so that moving makes no room for more.
	s.listed, s.prefix = t.unjoined.PushBack(s), networkOf(prefix)
	t.byPrefix[s.prefix]++
	t.established.Add(1)
	return "", evicted
}

func (t *sessionTable) markJoined(s *Session) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s.listed != nil {
		t.unjoined.Remove(s.listed)
		t.joined.Remove(s.listed)
		s.listed = t.joined.PushBack(s)
	}
}

func (t *sessionTable) unregister(s *Session) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.unlist(s)
}

func (t *sessionTable) unlist(s *Session) {
	if s.listed == nil {
		return
	}
	t.unjoined.Remove(s.listed)
	t.joined.Remove(s.listed)
	if t.byPrefix[s.prefix]--; t.byPrefix[s.prefix] == 0 {
		delete(t.byPrefix, s.prefix)
	}
	s.listed = nil
	t.established.Add(-1)
}
