package meter

import "sync/atomic"

// Moves counts how moves of rooms between a cluster's nodes have ended.
type Moves struct {
	// Of rooms that were to leave. One that stayed had been paused for the attempt.
	Moved, Unconfirmed, Stayed atomic.Uint64
	// Of rooms that were offered to this node. An abandoned one was withdrawn, or its sender fell silent.
	Restored, Refused, Abandoned, Failed atomic.Uint64
}
