package ws

import (
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/tickrelay/tickrelay/codec"
)

func originAllowed(r *http.Request, patterns []string) bool {
	header := strings.ToLower(r.Header.Get("Origin"))
	if header == "" || slices.Contains(patterns, "*") {
		return true
	}
	origin, err := url.Parse(header)
	if err != nil || origin.Host == "" {
		return false
	}
	return strings.EqualFold(origin.Host, r.Host) || slices.ContainsFunc(patterns, func(pattern string) bool {
		subject := origin.Host
		if strings.Contains(pattern, "://") {
			subject = origin.Scheme + "://" + origin.Host
		}
		matches, _ := path.Match(strings.ToLower(pattern), subject) // New has checked the pattern
		return matches || strings.EqualFold(pattern, subject)       // the brackets of an IPv6 address are no class
	})
}

// clientAddress walks X-Forwarded-For from the right, for as long as the hop that wrote the entry is
// trusted. Whatever stands further left, the client may have made up.
func clientAddress(r *http.Request, proxies []netip.Prefix) netip.AddrPort {
	client, ok := parseHop(r.RemoteAddr)
	if !ok {
		client = netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), 0) // a Unix socket
	}
	trusted := func(proxy netip.Prefix) bool { return proxy.Contains(client.Addr()) }
	for _, entry := range slices.Backward(strings.Split(strings.Join(r.Header.Values("X-Forwarded-For"), ","), ",")) {
		hop, ok := parseHop(strings.TrimSpace(entry))
		if !ok || !slices.ContainsFunc(proxies, trusted) {
			break
		}
		client = hop
	}
	return client
}

func parseHop(text string) (netip.AddrPort, bool) {
	hop, err := netip.ParseAddrPort(text)
	address := hop.Addr()
	if err != nil {
		address, err = netip.ParseAddr(text)
	}
	return netip.AddrPortFrom(address.Unmap().WithZone(""), hop.Port()), err == nil
}

// places counts connections, and sessions that have outlived their first.
type places struct {
	mu       sync.Mutex
	total    int
	byPrefix map[netip.Prefix]int
	closed   bool
}

// place is given back when all its holders have released it.
type place struct {
	holders  atomic.Int32
	giveBack func()
}

func (p *places) take(address netip.Addr, config *Config, running *sync.WaitGroup) (*place, *codec.Error) {
	prefix, _ := address.Prefix(min(64, address.BitLen())) // the length fits
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.closed:
		return nil, codec.Shutdown.With("the relay is shutting down")
	case p.total >= config.MaxConnections:
		return nil, codec.RelayFull.With("the relay takes %d WebSocket connections", config.MaxConnections)
	case p.byPrefix[prefix] >= config.MaxConnectionsPerAddress:
		return nil, codec.AddressLimit.With("an address may have %d WebSocket connections", config.MaxConnectionsPerAddress)
	case p.byPrefix == nil:
		p.byPrefix = map[netip.Prefix]int{}
	}
	p.total++
	p.byPrefix[prefix]++
	running.Add(1)
	taken := &place{giveBack: func() {
		defer running.Done()
		p.mu.Lock()
		defer p.mu.Unlock()
		p.total--
		if p.byPrefix[prefix]--; p.byPrefix[prefix] == 0 {
			delete(p.byPrefix, prefix)
		}
	}}
	return taken.share(), nil
}

func (p *places) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
}

func (p *place) share() *place {
	p.holders.Add(1)
	return p
}

func (p *place) release() {
	if p.holders.Add(-1) == 0 {
		p.giveBack()
	}
}
