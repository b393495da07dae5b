package relay

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/tickrelay/tickrelay/relay/internal/engine"
	"github.com/tickrelay/tickrelay/relay/internal/roomsfile"
)

// restoration leads from the file that a relay found to open rooms. Until it begins, the file is only read,
// so that a relay which fails to start leaves it for the next.
type restoration struct {
	found      *roomsfile.Contents // nil if there is nothing to restore, and once the workers run
	unreadable error
	rooms      []savedRoom // one for each snapshot
	byName     map[roomName]*savedRoom
	clients    int

	begun, finished sync.Once
	usedUp          bool // the file is gone, so its rooms may open
	age             time.Duration
	began           time.Duration
}

type roomName struct{ game, name string }

type savedRoom struct {
	roomName
	instance string
	clients  int
	snapshot []byte // until it is restored

	opening sync.Once
	err     error
	adopted atomic.Bool // by CreateRoom
}

// inParallel calls do for each index below n, and waits for that. The caller works too, and waits for no helper
// that has not begun: in a simulation none does.
func inParallel(env *engine.Environment, goroutines, n int, do func(index int)) {
	var next atomic.Int64
	var left sync.WaitGroup
	left.Add(n)
	work := func() {
		for index := int(next.Add(1)) - 1; index < n; index = int(next.Add(1)) - 1 {
			do(index)
			left.Done()
		}
	}
	for range min(goroutines, n) - 1 {
		env.Go(work)
	}
	work()
	left.Wait()
}

func (r *restoration) read(file *roomsfile.File, env *engine.Environment, workers int) {
	if r.found, r.unreadable = file.Read(); r.found == nil {
		return
	}
	r.rooms = make([]savedRoom, len(r.found.Snapshots))
	inParallel(env, workers, len(r.rooms), func(i int) { r.rooms[i].inspect(r.found.Snapshots[i]) })
	r.byName = make(map[roomName]*savedRoom, len(r.rooms))
	for i := range r.rooms {
		if room := &r.rooms[i]; room.err == nil {
			r.byName[room.roomName] = room
			r.clients += room.clients
		}
	}
}

func (r *savedRoom) inspect(snapshot []byte) {
	room, clients, err := engine.Inspect(snapshot)
	r.roomName, r.instance = roomName{room.Game, room.Info.Name}, room.Info.Instance
	r.snapshot, r.clients, r.err = snapshot, clients, err
}

// restoreRooms returns when every saved room is open. Hooks run meanwhile, and must not call it.
func (s *Server) restoreRooms() {
	s.beginRestoring()
	r := &s.restoration
	r.finished.Do(func() {
		if r.usedUp {
			inParallel(&s.env, s.config.Workers, len(r.rooms), func(i int) { s.restoreRoom(&r.rooms[i]) })
			s.reportRestored()
		}
	})
}

// beginRestoring uses the file up, or keeps it aside. It reports whether this was the first call.
func (s *Server) beginRestoring() (first bool) {
	r := &s.restoration
	r.begun.Do(func() {
		first = true
		switch {
		case r.unreadable != nil:
			s.store.reject(r.unreadable)
		case r.found != nil:
			r.began = s.env.Clock()
			r.usedUp = s.useUpFile()
		}
	})
	return first
}

func (s *Server) useUpFile() bool {
	r := &s.restoration
	age, expired := r.found.Age(s.store.wallClock(), s.config.SeatTimeout)
	if expired != nil && len(r.rooms) > 0 {
		s.store.reject(expired)
		return false
	}
	if err := s.store.file.Remove(); err != nil {
		s.store.fault(err).Msg("starting without the saved rooms: their file cannot be removed, so they could be restored twice")
		return false
	}
	r.age = age
	return true
}

func (s *Server) restoreRoom(room *savedRoom) {
	room.opening.Do(func() {
		if room.err == nil {
			age := s.restoration.age + s.env.Clock() - s.restoration.began
			_, room.err = s.engine.Restore(room.snapshot, age, nil)
		}
	})
}

func (s *Server) reportRestored() {
	r := &s.restoration
	unused := &roomsfile.Contents{Saved: r.found.Saved, Key: r.found.Key}
	restored, clients := 0, 0
	for i := range r.rooms {
		room := &r.rooms[i]
		if room.err != nil {
			s.store.fault(room.err).Str("game", room.game).Str("room", room.name).Msg("a saved room cannot be restored")
			unused.Snapshots = append(unused.Snapshots, room.snapshot)
			continue
		}
		restored++
		clients += room.clients
	}
	if len(unused.Snapshots) > 0 {
		s.store.keepAside(unused)
	}
	s.counters.RoomsRestored.Add(uint64(restored))
	s.store.log.Info().Int("rooms", restored).Int("clients", clients).Stringer("age", r.age.Round(time.Millisecond)).
		Stringer("took", (s.env.Clock() - r.began).Round(time.Millisecond)).Msg("restored the rooms")
}

// adoptRestored returns the restored room that stands for one which the program creates, or nil.
func (s *Server) adoptRestored(game, name string) *engine.Room {
	r := &s.restoration
	if first := s.beginRestoring(); first {
		s.restoreRooms()
	}
	saved := r.byName[roomName{game, name}]
	if saved == nil || !r.usedUp {
		return nil
	}
	// The caller may be the hook of a room that is being restored, and so can wait only for another.
	entry := s.engine.Directory().Named(game, name)
	if entry == nil {
		s.restoreRoom(saved)
		entry = s.engine.Directory().Named(game, name)
	}
	if entry == nil || entry.Facts().Info.Instance != saved.instance {
		return nil
	}
	isAPlayersRoom := !entry.Permanent && s.served.Load()
	if isAPlayersRoom || saved.adopted.Swap(true) {
		return nil
	}
	return engine.RoomOf(entry)
}

// forgetSnapshots follows restoreRooms when clients can be answered, which makes the snapshots stale.
func (r *restoration) forgetSnapshots() {
	r.found = nil
	for i := range r.rooms {
		r.rooms[i].snapshot = nil
	}
}

// putFileBack is for a relay that closes without having answered anyone, so that the snapshots still hold.
func (s *Server) putFileBack() {
	r := &s.restoration
	r.begun.Do(func() {}) // it is too late from now on
	if !r.usedUp {
		return
	}
	s.restoreRooms()
	if err := s.store.file.Write(r.found); err != nil {
		s.store.fault(err).Msg("the saved rooms are lost: the relay never served, and cannot write their file again")
	}
}
