package directory

import (
	"net/netip"

	"github.com/tickrelay/tickrelay/codec"
)

// maxRoomsPerSession keeps a client from using up the relay's rooms with empty ones that linger.
const maxRoomsPerSession = 16

// creator is the client that opened a room. It is zero for a room of the server's.
type creator struct {
	session uint64
	prefix  netip.Prefix
}

// creators counts open rooms by who created them: by address too, since a new session costs little.
type creators struct {
	bySession map[uint64]int
	byPrefix  map[netip.Prefix]int
}

func (c *creators) add(who creator, sessionsPerAddress int) error {
	// Each session of a crowded address may be moving from one room of its own to the next.
	perAddress := max(2*sessionsPerAddress, maxRoomsPerSession)
	switch {
	case c.bySession[who.session] >= maxRoomsPerSession:
		return codec.RoomLimit.With("a session has at most %d open rooms that it created", maxRoomsPerSession)
	case c.byPrefix[who.prefix] >= perAddress:
		return codec.RoomLimit.With("an address has at most %d open rooms that it created", perAddress)
	case c.bySession == nil:
		c.bySession, c.byPrefix = map[uint64]int{}, map[netip.Prefix]int{}
	}
	c.bySession[who.session]++
	c.byPrefix[who.prefix]++
	return nil
}

func (c *creators) remove(who creator) {
	if who != (creator{}) {
		countDown(c.bySession, who.session)
		countDown(c.byPrefix, who.prefix)
	}
}

func countDown[K comparable](counts map[K]int, key K) {
	if counts[key]--; counts[key] == 0 {
		delete(counts, key)
	}
}
