package meter

// Cause says why something was dropped. docs/operations.md explains each.
type Cause uint8

// The causes. NotDropped is none, and is never counted.
const (
	Malformed Cause = iota
	UnknownSession
	Forged
	Replayed
	UploadQuota
	RingFull
	HandshakeLoad
	NotInRoom
	MessageQuota
	OutOfOrder
	Hook
	StateRefused
	Stale
	Superseded
	WebSocketQueue
	OutOfMemory
	NotDropped
)

var causeNames = [NotDropped + 1]string{
	Malformed:      "malformed",
	UnknownSession: "unknown_session",
	Forged:         "forged",
	Replayed:       "replayed",
	UploadQuota:    "upload_quota",
	RingFull:       "ring_full",
	HandshakeLoad:  "handshake_load",
	NotInRoom:      "not_in_room",
	MessageQuota:   "message_quota",
	OutOfOrder:     "out_of_order",
	Hook:           "hook",
	StateRefused:   "state_refused",
	Stale:          "stale",
	Superseded:     "superseded",
	WebSocketQueue: "websocket_queue",
	OutOfMemory:    "out_of_memory",
}

// String returns the name in metrics and logs, or "" for NotDropped.
func (c Cause) String() string { return causeNames[c] }
