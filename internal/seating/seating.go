// Package seating is what the relay tells a room of a client that takes a seat.
package seating

import (
	"github.com/tickrelay/tickrelay/backpressure"
	"github.com/tickrelay/tickrelay/codec"
)

// Arrival is a client that takes a new seat, or reclaims its old one.
type Arrival struct {
	Queue   *backpressure.Queue
	Request uint32 // the ID of its join
	Info    codec.RoomInfo
	Ticket  string // for its next return, or ""
	Pass    string // for carrying on in another process, or ""
}

// Quotas are what a member has lately used of its rates. The zero value has used nothing.
type Quotas struct {
	Messages, FanOut, Light backpressure.Quota
	// One large message can overdraw a quota for seconds, which must not stop its sender's other traffic.
	LargeFanOut backpressure.Quota
}
