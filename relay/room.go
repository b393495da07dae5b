package relay

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/session"
	"github.com/tickrelay/tickrelay/room"
)

// phaseSpacing sets apart the ticks of different rooms. Rooms with the same phase share a wake-up, and
// their datagrams a system call.
const phaseSpacing = 4 * time.Millisecond

// Room is a handle on a room. Its methods are safe for concurrent use, and never wait for the room:
// those that change it take effect in their order, and before its next snapshot.
type Room struct {
	server              *Server
	name, game, version string
	password            [sha256.Size]byte
	permanent           bool // the server made it
	start               time.Duration
	cell                *cell
	announced           sync.Once
	panicked            atomic.Bool
	posted              atomic.Int64 // bytes that the handle's calls have queued
	data                slots
	listing

	// These belong to the worker.
	sim        *room.Room
	expires    time.Duration // while it is empty
	rosterAged bool
	ending     codec.Reason
	closed     bool
}

// checkOptions refuses options that are out of range.
func (s *Server) checkOptions(o *codec.RoomOptions, maxTTL time.Duration) error {
	switch {
	case o.Capacity < 0 || o.Capacity > s.config.MaxRoomSize:
		return s.errCapacity()
	case o.TickRate < 0 || o.TickRate > maxTickRate:
		return codec.BadRequest.With("a room's tick rate is from 1 to %d", maxTickRate)
	case o.EmptyTTLMillis < 0 || int64(o.EmptyTTLMillis) > maxTTL.Milliseconds():
		return codec.BadRequest.With("an empty room lives for at most %v", maxTTL)
	}
	return room.CheckRoomProperties(o.Properties)
}

func (s *Server) errCapacity() error {
	return codec.BadRequest.With("a room's capacity is from 1 to %d", s.config.MaxRoomSize)
}

// newRoom returns a room that is not listed or placed yet.
func (s *Server) newRoom(spec RoomSpec, permanent bool) (*Room, error) {
	o := &spec.Options
	if err := errors.Join(checkText("a room's name", spec.Name, maxName), checkText("a game's name", spec.Game, maxName),
		checkText("a game's version", spec.Version, maxName), checkText("a password", spec.Password, maxUser),
		s.checkOptions(o, session.Never)); err != nil {
		return nil, err
	}
	instance := hex.EncodeToString(randomBytes(s.random, 8))
	r := &Room{
		server: s, name: cmp.Or(spec.Name, instance), game: spec.Game, version: spec.Version,
		password: sha256.Sum256([]byte(spec.Password)), permanent: permanent, expires: session.Never,
	}
	r.emptyTTL = time.Duration(o.EmptyTTLMillis) * time.Millisecond
	r.info = codec.RoomInfo{
		Name: r.name, Instance: instance, Capacity: cmp.Or(o.Capacity, s.config.MaxRoomSize), TickRate: cmp.Or(o.TickRate, s.config.TickRate),
		Hidden: o.Hidden, Locked: o.Locked, HasPassword: spec.Password != "", Properties: codec.Properties{}.With(o.Properties),
	}
	return r, nil
}

// place gives the room the least loaded worker, and the next of that worker's phases. It runs under the directory's lock.
func (r *Room) place(now time.Duration) {
	s := r.server
	w := slices.MinFunc(s.workers, func(a, b *worker) int { return cmp.Compare(a.load.Load(), b.load.Load()) })
	w.load.Add(1)
	s.openRooms.Add(1)
	r.start = tickZero(now, r.info.TickRate, w.placed*len(s.workers)+w.index)
	w.placed++

	config := room.Config{Limits: &s.limits, Start: r.start, TickRate: r.info.TickRate, Capacity: r.info.Capacity, Properties: r.info.Properties}
	r.bindHooks(&config)
	r.sim, r.cell = room.New(config), newCell(w, r)
}

// tickZero returns the last time before now on a grid that all rooms of this rate and phase share.
func tickZero(now time.Duration, tickRate, turn int) time.Duration {
	const second = int64(time.Second)
	rate := int64(tickRate)
	phases := min(max(second/rate/int64(phaseSpacing), 1), 8)
	offset := second * (int64(turn) % phases) / phases / rate
	since := int64(now) - offset
	return time.Duration(offset + since/second*second + since%second*rate/second*second/rate)
}

func memberOf(m *room.Member) Member { return Member{m.ID(), m.Profile().Data.(*Session)} }

func (r *Room) bindHooks(config *room.Config) {
	hooks := &r.server.config.Hooks
	if hooks.OnMessage != nil {
		config.OnMessage = func(from *room.Member, message *codec.Message) (pass bool) {
			r.observe("OnMessage", func() { pass = hooks.OnMessage(r, memberOf(from), message) })
			return pass
		}
	}
	if hooks.OnTick != nil {
		config.OnTick = func(tick uint64) {
			r.publishRoster()
			r.observe("OnTick", func() { hooks.OnTick(r, tick) })
			r.cell.runCommands()
		}
	}
	if hooks.OnLeft != nil {
		config.OnLeft = func(m *room.Member, reason codec.Reason) {
			r.publishRoster()
			r.observe("OnLeft", func() { hooks.OnLeft(r, memberOf(m), reason) })
		}
	}
}

// announce runs the created hook, once, before anything else happens in the room.
func (r *Room) announce() {
	r.announced.Do(func() {
		r.server.log.Debug().Str("game", r.game).Str("room", r.name).Msg("room created")
		if hook := r.server.config.Hooks.OnRoomCreated; hook != nil {
			r.observe("OnRoomCreated", func() { hook(r) })
		}
	})
}

// takeSeat runs under the directory's lock.
func (r *Room) takeSeat() {
	r.info.Members++
	r.cell.worker.load.Add(1)
}

func (r *Room) releaseSeat() {
	r.cell.worker.load.Add(-1)
	d := &r.server.directory
	d.mu.Lock()
	r.info.Members--
	empty := r.info.Members == 0
	d.mu.Unlock()
	if empty {
		r.cell.post(r.beginExpiry)
	}
}

func (r *Room) beginExpiry(now time.Duration) {
	d := &r.server.directory
	d.mu.Lock()
	defer d.mu.Unlock()
	if r.emptyTTL > 0 || !r.permanent {
		r.expires = now + r.emptyTTL
	}
}

// changed notes that the roster is out of date, and that any member may have news in its queue.
func (r *Room) changed() { r.rosterAged, r.cell.flushAll = true, true }

// publishRoster copies the members to where other goroutines may read them.
func (r *Room) publishRoster() {
	if !r.rosterAged {
		return
	}
	r.rosterAged = false
	var roster []MemberInfo
	for _, s := range r.cell.sessions {
		if m := s.member; m != nil {
			roster = append(roster, MemberInfo{Member{m.ID(), s}, m.Profile().Properties, m.ID() == r.sim.Host(), m.Away()})
		}
	}
	slices.SortFunc(roster, func(a, b MemberInfo) int { return cmp.Compare(a.ID, b.ID) })
	d := &r.server.directory
	d.mu.Lock()
	defer d.mu.Unlock()
	r.roster, r.info.Properties = roster, r.sim.Properties()
}

// step runs the room's part of a pass, and reports whether it sent a snapshot.
func (r *Room) step(now time.Duration) (ticked bool) {
	if r.ending == "" && now >= r.expires {
		if r.expires = session.Never; r.server.directory.remove(r, true) {
			r.ending = codec.Left
		}
	}
	if r.ending != "" && !r.closed {
		r.finish(now)
	}
	if !r.closed {
		ticked = r.sim.Step(now)
	}
	r.publishRoster()
	addRoom(&r.cell.worker.counters, r.sim.TakeCounts())
	return ticked
}

func (r *Room) deadline() time.Duration {
	switch {
	case r.closed:
		return session.Never
	case r.ending != "":
		return 0
	}
	return min(r.sim.Deadline(), r.expires)
}

// close ends the room at its next step: a command may be running within its tick.
func (r *Room) close(reason codec.Reason) {
	r.server.directory.remove(r, false)
	r.ending = cmp.Or(r.ending, reason)
}

func (r *Room) finish(now time.Duration) {
	r.sim.End(now)
	for _, s := range r.cell.sessions {
		s.leave(now, &codec.Error{Reason: r.ending}, true)
	}
	r.closed = true
	r.publishRoster()
	r.sim.Close()
	r.cell.worker.load.Add(-1)
	r.server.log.Debug().Str("game", r.game).Str("room", r.name).Str("reason", string(r.ending)).Msg("room closed")
	if hook := r.server.config.Hooks.OnRoomClosed; hook != nil {
		r.panicked.Store(false) // the program must hear that its room is gone
		r.observe("OnRoomClosed", func() { hook(r, r.ending) })
	}
	r.server.openRooms.Add(-1)
}
