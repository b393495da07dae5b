// Package tunnel lets a transport other than UDP carry a relay's datagrams, so that its clients share
// the rooms, queues, limits and hooks of all others.
package tunnel

import "net/netip"

// Tunnel is one client's path.
type Tunnel struct {
	// Remote is the client's address, for limits, bans and logs.
	Remote netip.AddrPort
	// Deliver takes a datagram for the client, which it must copy. It is called from the relay's
	// goroutines, also from within Receive, and must not block: like a network, it may drop.
	Deliver func(datagram []byte)
}

// Receiver returns the function by which a *relay.Server takes a tunnel's datagrams. That function is
// safe for concurrent use, and may overwrite the datagram. Package relay sets Receiver, once, so that
// it need not export a method for its own sub-packages.
var Receiver func(server any) func(from *Tunnel, datagram []byte)
