// Package websock is the server's side of a WebSocket (RFC 6455), for many connections that each move a
// little at every tick. Waking a goroutine costs more than such a read or write does. So on Linux a write goes
// straight to the socket, and one goroutine reads all sockets in batches. Connections whose descriptor is out
// of reach, and other systems, get the same behaviour from goroutines.
package websock

import "time"

// MaxPart bounds a part of a message, and so what a connection holds while its receiver makes it wait.
const MaxPart = 4 << 10

// Receiver is told what happens on a connection, until [Conn.Serve] returns. Its methods run on goroutines that
// serve others too, so they must not block. They may call any method of the connection but Serve, and no
// other method calls them.
type Receiver interface {
	// Part borrows the next piece of a binary message, which only the last may leave empty. A message may
	// be split anywhere, and has no limit here. Calls of Part and Text never overlap.
	Part(data []byte, last bool) Verdict
	// Text says that a text message begins. Its bytes are discarded.
	Text()
	// Drained says that the socket has taken all that was unwritten. It may overlap the other calls.
	Drained()
}

// Verdict is a receiver's answer to a part.
type Verdict uint8

const (
	// Taken lets reading go on.
	Taken Verdict = iota
	// Urgent is Taken, for a message whose like should not wait out a long pause between batches.
	Urgent
	// Wait stops reading. The same part is offered again after [Conn.Resume].
	Wait
)

// Options are what a connection does by itself.
type Options struct {
	// Pings draws a pong each second, which a browser sends even while its page is busy or hidden.
	Pings bool
	// WritePatience cuts a peer that takes nothing of what is unwritten for so long. Zero is for ever.
	WritePatience time.Duration
	// CutText, unless empty, is sent with [PolicyViolation] when the peer's frames end without a close frame.
	CutText string
}

// Status is the code in a close frame.
type Status uint16

// The statuses of RFC 6455, section 7.4.1, that the relay sends or tells apart.
const (
	Normal          Status = 1000
	GoingAway       Status = 1001
	ProtocolError   Status = 1002
	NoStatus        Status = 1005 // stands for a close frame without one
	Cut             Status = 1006 // stands for an end without a close frame
	InvalidText     Status = 1007
	PolicyViolation Status = 1008
	TooBig          Status = 1009
)

// mayBeSent follows IANA's registry of close codes.
func (s Status) mayBeSent() bool {
	const (
		reserved, lastAssigned    = 1004, 1014
		firstPrivate, lastPrivate = 3000, 4999
	)
	if s == reserved || s == NoStatus || s == Cut {
		return false
	}
	return Normal <= s && s <= lastAssigned || firstPrivate <= s && s <= lastPrivate
}
