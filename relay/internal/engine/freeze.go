package engine

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/snapshot"
	"github.com/tickrelay/tickrelay/relay/internal/clusterlink"
)

const (
	maxSavedValue = 16 << 20
	// maxSettlingRounds is for hooks that answer each change with another.
	maxSettlingRounds = 4
)

var errFrozen = codec.TryAgain.With("the room is being saved or moved")

// freezer lets a room stand still while its snapshot is made safe.
type freezer struct {
	mu      sync.RWMutex // held for reading while a call is posted, so that none falls behind the snapshot
	asked   bool         // from Freeze until it fails, or the room thaws
	refuses bool         // calls

	verdict atomic.Pointer[command] // ends the standstill

	// These belong to the worker.
	done  func(snapshot []byte, err error) // while it waits for a tick to end
	since time.Duration                    // in running time
}

// Freeze stops the room, and takes its snapshot. From then on nothing in it changes, and nothing is sent or
// acknowledged, until [Room.Thaw] or [Room.HandOver]. done runs once, on any goroutine, and must not block.
// After an error, the room goes on: it has closed (codec.RoomClosed), is frozen already (codec.TryAgain), or its hook failed.
func (r *Room) Freeze(done func(snapshot []byte, err error)) {
	f := &r.freezer
	f.mu.Lock()
	isSecond := f.asked
	f.asked = true
	f.mu.Unlock()
	switch {
	case !isSecond:
		r.cell.post(func(time.Duration) { f.done, r.cell.stopping = done, true })
	case r.entry.Facts().Closed:
		done(nil, codec.RoomClosed)
	default:
		done(nil, errFrozen)
	}
}

// Thaw lets a frozen room go on where it is.
func (r *Room) Thaw() {
	r.freezer.lift()
	r.endStandstill(func(time.Duration) {
		// Clients that got no answer may have fallen silent, or overrun the ring.
		stood := r.cell.running() - r.freezer.since
		for _, s := range r.cell.sessions {
			s.watchdog.hear(min(s.watchdog.heard+stood, r.cell.running()))
		}
	})
}

// HandOver closes a frozen room whose snapshot is safe, and tells its members to carry on at the node, or
// with nil at this relay's next start. proof goes into their passes.
func (r *Room) HandOver(to *clusterlink.Node, proof string) {
	r.unlist()
	r.endStandstill(func(now time.Duration) { r.handOver(now, &destination{node: to, proof: proof}) })
}

func (r *Room) endStandstill(verdict command) {
	r.freezer.verdict.Store(&verdict)
	r.cell.wakeSoon()
}

func (f *freezer) lift() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.asked, f.refuses = false, false
}

// wake runs a frozen cell's verdict, and reports whether it had one.
func (c *cell) wake(now time.Duration) bool {
	verdict := c.room.freezer.verdict.Swap(nil)
	if verdict == nil {
		return false
	}
	c.frozen = false
	c.setTime(now)
	(*verdict)(now)
	c.noteNews()
	return true
}

// stop follows a round that has left no tick unfinished.
func (c *cell) stop() {
	r, f := c.room, &c.room.freezer
	done := f.done
	f.done, c.stopping = nil, false
	w, err := r.save(c.now)
	if err != nil {
		f.lift()
		c.noteNews()
		done(nil, err)
		return
	}
	c.frozen, f.since = true, c.running()
	r.shared.Go(func() { // a large room would hold up the worker's others
		encoded, err := w.Encode()
		if err != nil {
			r.Thaw()
		}
		done(encoded, err)
	})
}

func (r *Room) save(now time.Duration) (*snapshot.Writer, error) {
	if r.ending == "" {
		r.settleDown(now)
	}
	if r.ending != "" || r.entry.Facts().Closed {
		return nil, codec.RoomClosed
	}
	value, err := r.askForValue()
	if err != nil {
		return nil, err
	}
	w := snapshot.NewWriter()
	w.Room.Value = value
	r.entry.Save(&w.Room)
	roomPlumbing.Save(r.logic, now, w, r.seatSaver(w))
	return w, nil
}

// settleDown routes what waits, carries out what hooks make of that, and refuses calls from then on.
func (r *Room) settleDown(now time.Duration) {
	f := &r.freezer
	for round, last := 1, false; !last; round++ {
		r.logic.Flush(now)
		f.mu.Lock()
		last = r.cell.commands.isEmpty() || round == maxSettlingRounds
		f.refuses = last
		f.mu.Unlock()
		r.cell.runCommandsNow()
	}
	r.logic.Flush(now)
}

func (r *Room) askForValue() (value []byte, err error) {
	hook := r.shared.Hooks.OnSave
	if hook == nil {
		return nil, nil
	}
	r.observe("OnSave", func() { value, err = hook(r) })
	switch {
	case r.muted:
		return nil, errHookPanicked
	case err != nil:
		return nil, fmt.Errorf("OnSave: %w", err)
	case len(value) > maxSavedValue:
		return nil, fmt.Errorf("OnSave returned %d bytes, and the limit is %d", len(value), maxSavedValue)
	}
	return append([]byte(nil), value...), nil
}
