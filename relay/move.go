package relay

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay/internal/clusterlink"
	"github.com/tickrelay/tickrelay/relay/internal/engine"
)

// MoveRoom sends a room of this relay to another node of its cluster, where its members carry on after a
// pause. node is the address that the node advertises, or "" for the least loaded one that takes the room.
//
// It returns that node's address. If that is empty the room goes on here, and the error says why. An error
// beside an address means that the room has left, and the other node has not confirmed that it runs.
// The call waits for NATS and for the room, so a hook that must not block makes it from a goroutine of its own.
func (s *Server) MoveRoom(ctx context.Context, room *Room, node string) (movedTo string, err error) {
	switch {
	case !s.isNode():
		return "", codec.Unsupported.With("the relay is not a node of a cluster")
	case room == nil:
		return "", codec.RoomNotFound.With("there is no room to move")
	}
	return s.node.mover.Move(ctx, &movingRoom{Room: room.inner}, node)
}

// keepNamesForRestart has a cluster keep the name and the code of a room that is saved.
func (s *Server) keepNamesForRestart(room *engine.Room) {
	if s.isNode() {
		s.node.mover.KeepForRestart(room.Entry().Facts().Info.Code)
	}
}

// movingRoom is a [clusterlink.MovingRoom] for one move.
type movingRoom struct {
	*engine.Room
	paused bool
}

func (r *movingRoom) Describe() clusterlink.Room { return r.Entry().Describe() }

func (r *movingRoom) Closed() bool { return r.Entry().Facts().Closed }

func (r *movingRoom) NeedsWebSocket() bool {
	members, _ := r.Members()
	return slices.ContainsFunc(members, func(m engine.MemberInfo) bool { return m.Session.OverWebSocket() })
}

func (r *movingRoom) Freeze(ctx context.Context) ([]byte, error) {
	type result struct {
		snapshot []byte
		err      error
	}
	r.paused = true
	frozen := make(chan result, 1)
	var settled atomic.Bool // by the snapshot or by ctx, whichever is first
	r.Room.Freeze(func(snapshot []byte, err error) {
		if !settled.Swap(true) {
			frozen <- result{snapshot, err}
		} else if err == nil {
			r.Thaw()
		}
	})
	stop := context.AfterFunc(ctx, func() {
		if !settled.Swap(true) {
			frozen <- result{err: errors.Join(codec.TryAgain.With("the room was not saved in time"), ctx.Err())}
		}
	})
	defer stop()
	outcome := <-frozen
	return outcome.snapshot, outcome.err
}
