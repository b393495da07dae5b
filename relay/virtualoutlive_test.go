package relay

import (
	"errors"
	"path/filepath"
	"testing"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay/internal/clusterlink"
)

func withRoomsFile(t testing.TB, config Config) Config {
	config.RoomsFile = filepath.Join(t.TempDir(), "rooms")
	return config
}

// trySave is [Server.SaveRooms] up to where the relay has told everyone.
func (w *world) trySave() error {
	w.t.Helper()
	w.server.stopCreating()
	save := w.server.beginSave()
	w.await("the rooms to freeze", time.Second, save.freeze)
	if err := save.commit(); err != nil {
		return err
	}
	w.await("the rooms to be handed over", time.Second, save.handedOver)
	w.server.closeSessions(savedLinger)
	w.await("the relay to empty", shutdownLinger, w.server.deserted)
	return nil
}

func (w *world) saveRooms() {
	w.t.Helper()
	if err := w.trySave(); err != nil {
		w.t.Fatal(err)
	}
}

// upgrade saves the rooms, and starts a relay with the world's config a moment later.
func (w *world) upgrade() {
	w.t.Helper()
	w.saveRooms()
	w.pause(300 * time.Millisecond)
	w.restart()
}

// freeze returns the snapshot of a room that now stands still, or nil if the room has closed.
func (w *world) freeze(r *Room) (snapshot []byte) {
	w.t.Helper()
	answered := false
	r.inner.Freeze(func(taken []byte, err error) {
		if snapshot, answered = taken, true; err != nil && !errors.Is(err, codec.RoomClosed) {
			w.t.Fatal(err)
		}
	})
	w.await("the room to freeze", time.Second, func() bool { return answered })
	return snapshot
}

// moveRoom does what two nodes do in a move that takes so long. The world's one relay stands for both.
func (w *world) moveRoom(r *Room, transit time.Duration) {
	w.t.Helper()
	snapshot := w.freeze(r)
	if snapshot == nil {
		return
	}
	w.run(transit)
	if r.inner.Entry().Facts().Closed {
		r.inner.Thaw()
		return
	}
	r.inner.HandOver(&clusterlink.Node{Address: w.server.URL(), WebSocket: "ws://192.0.2.1"}, "proof")
	if _, err := w.server.engine.Restore(snapshot, transit, nil); err != nil {
		w.t.Fatal(err)
	}
}

func (c *virtualClient) roomTime() time.Duration {
	since, _ := c.RoomTime(c.world.now)
	return since
}
