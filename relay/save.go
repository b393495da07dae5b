package relay

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay/internal/engine"
	"github.com/tickrelay/tickrelay/relay/internal/roomsfile"
)

// savedLinger is for the reliable data of clients that do not carry on. It is short, since all others wait for the next start.
const savedLinger = 200 * time.Millisecond

var (
	errNoRoomsFile = errors.New("the relay has no RoomsFile")
	errNotServing  = errors.New("the relay is not serving")
)

// SaveRooms stops the relay so that its rooms go on at the next start. It creates no more rooms, writes those that
// it has to [Config.RoomsFile], tells their members to carry on, and closes as [Server.Close] does. Other clients are
// closed with "shutdown", and so are the members of a room whose [Hooks.OnSave] fails, which is logged. A node of a
// cluster with MoveRooms first moves what rooms it can, in up to half of the time that ctx allows.
//
// After an error, such as a full disk or the end of ctx before the writing has begun, no file is left and the rooms go on.
// The relay still creates none, so follow with [Server.Drain]. A hook must not call it.
func (s *Server) SaveRooms(ctx context.Context) error {
	if err := s.saveRooms(ctx); err != nil {
		s.counters.RoomsFileErrors.Add(1)
		return fmt.Errorf("relay: save the rooms: %w", err)
	}
	s.closeSessions(savedLinger)
	s.Close()
	return nil
}

func (s *Server) saveRooms(ctx context.Context) error {
	switch {
	case s.store == nil:
		return errNoRoomsFile
	case !s.served.Load():
		return errNotServing
	}
	s.stopCreating()
	s.restoreRooms() // Serve may only just have begun to
	s.moveRoomsAway(ctx)

	s.saving.Lock()
	defer s.saving.Unlock()
	if s.gate.Closed() {
		return errNotServing
	}
	save := s.beginSave()
	if !await(ctx, s.closeAsked, save.freeze) {
		save.abandon()
		return errors.Join(errors.New("not every room had stopped in time"), context.Cause(ctx))
	}
	if err := save.commit(); err != nil {
		return err
	}
	// The members must have been told before anything closes them.
	told, cancel := context.WithTimeout(context.Background(), shutdownLinger)
	defer cancel()
	await(told, nil, save.handedOver)
	return nil
}

// save is one attempt to save the rooms. No step waits for a worker, so that a simulation can take them too.
type save struct {
	server *Server
	began  time.Time

	mu        sync.Mutex
	asked     map[*engine.Room]bool
	waiting   int // for so many of those
	frozen    []*engine.Room
	snapshots [][]byte
	failed    int
	abandoned bool
}

func (s *Server) beginSave() *save {
	return &save{server: s, began: s.store.wallClock(), asked: map[*engine.Room]bool{}}
}

// freeze asks the rooms that it has not asked yet to stop, and reports whether all have answered.
func (v *save) freeze() (done bool) {
	v.mu.Lock()
	var unasked []*engine.Room
	if v.waiting == 0 {
		for _, entry := range v.server.engine.Directory().All() {
			if r := engine.RoomOf(entry); !v.asked[r] {
				v.asked[r] = true
				unasked = append(unasked, r)
			}
		}
		v.waiting = len(unasked)
	}
	done = v.waiting == 0
	v.mu.Unlock()

	for _, r := range unasked {
		r.Freeze(func(snapshot []byte, err error) { v.take(r, snapshot, err) })
	}
	return done
}

func (v *save) take(r *engine.Room, snapshot []byte, err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.waiting--
	switch {
	case err == nil && v.abandoned:
		r.Thaw()
	case err == nil:
		v.frozen, v.snapshots = append(v.frozen, r), append(v.snapshots, snapshot)
	case errors.Is(err, codec.TryAgain):
		delete(v.asked, r) // it is being moved, and will either close or go on
	case !errors.Is(err, codec.RoomClosed):
		v.failed++
		v.server.store.fault(err).Str("game", r.Entry().Game).Str("room", r.Entry().Name).Msg("a room cannot be saved")
	}
}

// abandon lets the rooms go on, and those too that have yet to answer.
func (v *save) abandon() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.abandoned = true
	for _, r := range v.frozen {
		r.Thaw()
	}
}

// commit follows a freeze that is done. It writes the file, and only then tells the members.
func (v *save) commit() error {
	store := v.server.store
	contents := &roomsfile.Contents{Saved: v.began, Key: store.key, Snapshots: v.snapshots}
	if err := store.file.Write(contents); err != nil {
		v.abandon()
		return err
	}
	v.server.gate.Close() // members dial again at once, and must not hear from this process that their room is gone
	for _, r := range v.frozen {
		v.server.keepNamesForRestart(r)
		r.HandOver(nil, "")
	}
	store.log.Info().Int("rooms", len(v.frozen)).Int64("bytes", contents.Size()).
		Stringer("took", store.wallClock().Sub(v.began).Round(time.Millisecond)).Msg("saved the rooms")
	return nil
}

// handedOver reports whether the rooms that were saved have closed.
func (v *save) handedOver() bool { return v.server.engine.OpenRooms() <= v.failed }
