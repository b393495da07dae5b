// Package framing is the relay's end of the WebSocket subprotocol tickrelay.v1, which docs/websocket.md
// specifies. It touches no socket and no clock.
//
// A session has three parts. Its [Wire] is shared by the goroutines that read its connections and by its
// worker, and may outlive it. Its [Intake] and its [Link] belong to the worker:
//
//	message -> Batch -> Wire (acks, pings; the inbox) -> Intake (upload rate) -> Seat
//	member's queue -> Link (one frame, from a Transcoder's copy) -> Wire (window, resume) -> Socket
package framing

import (
	"net/netip"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay/internal/meter"
)

const (
	// MaxEnvelope bounds a first message, and what a later one may have beyond the largest payload.
	MaxEnvelope = 64 << 10
	// OpConnected takes the place of the reply to a connect.
	OpConnected codec.Op = "connected"

	// pacingInterval is how often what waits for time to pass is tried again.
	pacingInterval = 8 * time.Millisecond
)

// Config is what all sessions of a relay share.
type Config struct {
	Limits   codec.Limits
	Meter    *meter.Meter
	Counters *meter.Counters
}

// Socket is one connection of a session. No method may block, or call the wire. A socket copies what it keeps.
type Socket interface {
	// Write sends head and body as one message.
	Write(head, body []byte)
	// WriteFragment sends a part of a message.
	WriteFragment(first, last bool, head, body []byte)
	// Unwritten returns the bytes that wait to be sent. When they have gone, [Wire.Drained] must be called.
	Unwritten() int
	// Silence returns how long nothing has come from the client.
	Silence() time.Duration
	// End closes the connection after what was written.
	End(reason *codec.Error)
}

// Keeper is whoever holds memory and a place for a wire. No method may block, or call the wire.
type Keeper interface {
	// Charge adds bytes of commands that cannot be refused.
	Charge(bytes int)
	// Release gives back what was charged for commands.
	Release(bytes int)
	// Advance notes that so many bytes of a command that waits have been paid for.
	Advance(bytes int)
	// IsShortOfMemory reports whether the client should have little under way.
	IsShortOfMemory() bool
	// Linger says that the session has closed, and waits for its client to learn why. The keeper sets
	// a limit to that with [Wire.Expel].
	Linger()
	// Ended says that the wire holds nothing any more, and cannot be resumed.
	Ended()
}

// Worker is the way to whichever goroutine runs the session. No method may block, or call the wire.
type Worker interface {
	// Wake has [Intake.Take] and [Link.Flush] called: promptly, or by the next tick.
	Wake(now time.Duration, prompt bool)
	// Moved gives the client's new address.
	Moved(to netip.AddrPort)
}

// Room is what a pong says of the client's room, and who the client is there. It is zero outside one.
type Room struct {
	Self     codec.MemberID
	Instance string
	Start    time.Duration // the time of tick 0
}
