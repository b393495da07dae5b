// Package seam lets the relay's optional parts reach into a relay.Server, which exports nothing for them.
package seam

import (
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/recording"
	"github.com/tickrelay/tickrelay/relay/internal/clusterlink"
	"github.com/tickrelay/tickrelay/relay/internal/directory"
	"github.com/tickrelay/tickrelay/relay/internal/framing"
	"github.com/tickrelay/tickrelay/relay/internal/meter"
	"github.com/tickrelay/tickrelay/relay/internal/sched"
	"github.com/tickrelay/tickrelay/relay/internal/transport"
)

// Core is what a relay offers to its optional parts.
type Core struct {
	Meter    *meter.Meter
	Counters *meter.Counters
	Overload *sched.Overload
	Log      zerolog.Logger
	// Record takes a *relay.Room, and returns a tap on its traffic that the caller must stop.
	Record func(room any) (tap *recording.Tap, stop func(), err error)
	// Entry takes a *relay.Room, and returns its record in the directory.
	Entry func(room any) *directory.Entry
	// MeasureIfQuiet takes a *relay.Room, and has the round trips measured that no traffic keeps current.
	MeasureIfQuiet func(room any)
	// DrainEnd is the nearest deadline of any drain.
	DrainEnd Deadline
	// Clock gives the time as the relay counts it.
	Clock func() time.Duration
	// Connect begins a session for a client of the WebSocket framing.
	Connect func(now time.Duration, remote netip.AddrPort, keeper framing.Keeper) (*framing.Wire, *codec.Error)
	// Receive takes a stream's datagram, which it may overwrite. It is safe for concurrent use.
	Receive func(from *transport.Stream, datagram []byte)
	// BeforePasses has the workers call drain just before they tick, several at once.
	BeforePasses func(drain func()) (remove func())
	// JoinCluster makes a relay that is not serving yet use a cluster's directory.
	JoinCluster func(cluster clusterlink.Mover) (clusterlink.Relay, error)
	// IsCutOff is set by a cluster's node, and reports whether that must refuse every join.
	IsCutOff atomic.Pointer[func() bool]
}

// Carrier is embedded by relay.Server. It has no exported field or method, so it adds nothing to the API.
type Carrier struct{ offered *Core }

// Carry returns a carrier of the core.
func Carry(core *Core) Carrier { return Carrier{core} }

func (c Carrier) core() *Core { return c.offered }

// Of returns the core of a *relay.Server.
func Of(server interface{ core() *Core }) *Core { return server.core() }
