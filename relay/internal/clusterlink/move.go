package clusterlink

import "context"

// Mover is a [Directory] that also sends rooms to other nodes.
type Mover interface {
	Directory
	// Move sends the room to the node that advertises the address, or with "" to the least loaded that takes it.
	// It returns that node's address once the room is handed over, and with an error if the node has not confirmed.
	Move(ctx context.Context, room MovingRoom, address string) (movedTo string, err error)
	// DrainMovesRooms reports whether a drain should move the rooms away.
	DrainMovesRooms() bool
	// InTransit reports whether a room is on its way to this node or from it, and might be lost if it stopped now.
	InTransit() bool
	// KeepForRestart keeps a saved room's name and code for a while after the node has left.
	KeepForRestart(code string)
}

// MovingRoom is a room of this node, as a move sees it.
type MovingRoom interface {
	Describe() Room
	// NeedsWebSocket reports whether a member could not follow the room to a node that has only UDP.
	NeedsWebSocket() bool
	Closed() bool
	// Freeze stops the room until Thaw or HandOver, and returns its snapshot. After an error it goes on.
	Freeze(ctx context.Context) ([]byte, error)
	Thaw()
	HandOver(to *Node, proof string)
}

// Space is what rooms take of a relay's limits.
type Space struct{ Rooms, Sessions, Bytes int }
