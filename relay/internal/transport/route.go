package transport

import "net/netip"

// Route is the way to one client: a UDP path, or a stream.
type Route struct {
	Path
	Stream *Stream // nil for UDP
}

// Same reports whether both routes lead to the same socket of a client.
func (r *Route) Same(other *Route) bool { return r.Remote == other.Remote && r.Stream == other.Stream }

// PrefixOf returns the addresses that count as one client: an IPv4 address, or an IPv6 /64.
func PrefixOf(address netip.AddrPort) netip.Prefix {
	const subscriberBits = 64
	prefix, _ := address.Addr().WithZone("").Prefix(min(address.Addr().BitLen(), subscriberBits)) // the length is in range
	return prefix
}
