package directory

import (
	"context"
	"sync"

	"github.com/tickrelay/tickrelay/codec"
)

// turns lets one request at a time create a room, so that the others find the room instead of its claim.
type turns struct {
	mu    sync.Mutex
	taken map[roomName]chan struct{} // closed when the turn ends
}

func (t *turns) await(ctx context.Context, room roomName) (end func(), err error) {
	for {
		ended, mine := t.take(room)
		if mine {
			return func() { t.end(room) }, nil
		}
		select {
		case <-ended:
		case <-ctx.Done():
			return nil, codec.TryAgain.With("the cluster's directory is slow")
		}
	}
}

func (t *turns) take(room roomName) (ended <-chan struct{}, mine bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if other, taken := t.taken[room]; taken {
		return other, false
	}
	if t.taken == nil {
		t.taken = map[roomName]chan struct{}{}
	}
	t.taken[room] = make(chan struct{})
	return nil, true
}

func (t *turns) end(room roomName) {
	t.mu.Lock()
	defer t.mu.Unlock()
	close(t.taken[room])
	delete(t.taken, room)
}
