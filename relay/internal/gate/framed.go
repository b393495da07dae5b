package gate

import (
	"math/rand/v2"
	"net/netip"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay/internal/framing"
	"github.com/tickrelay/tickrelay/relay/internal/transport"
)

// framedKeeper is the [engine.Keeper] of a session that the ingress never looks for.
type framedKeeper struct{ *client }

func (framedKeeper) Gone() {}

// Connect begins a session for a client of the WebSocket framing, whose connection has proven its address.
func (g *Gate) Connect(now time.Duration, remote netip.AddrPort, keeper framing.Keeper) (*framing.Wire, *codec.Error) {
	c := &client{gate: g}
	wire := g.config.Engine.InitFramed(&c.Session, rand.Uint64(), remote, framedKeeper{c}, keeper)
	g.mu.Lock()
	defer g.mu.Unlock()
	if reason := g.refusal(now, transport.PrefixOf(remote)); reason != "" {
		return nil, &codec.Error{Reason: reason}
	}
	g.config.Counters.Handshakes.Add(1)
	g.admit(now, c)
	return wire, nil
}
