package engine

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/normal"
	"github.com/tickrelay/tickrelay/internal/reserved"
	"github.com/tickrelay/tickrelay/relay/internal/directory"
	"github.com/tickrelay/tickrelay/relay/internal/meter"
	"github.com/tickrelay/tickrelay/relay/internal/sched"
	"github.com/tickrelay/tickrelay/room"
)

// RoomSpec converts to relay.RoomSpec, which describes the fields.
type RoomSpec struct {
	Name, Game, Version, Password string
	Options                       codec.RoomOptions
}

func (spec *RoomSpec) normalize() {
	spec.Name, spec.Game, spec.Version = normal.Name(spec.Name), normal.Name(spec.Game), normal.Name(spec.Version)
	spec.Password = normal.Text(spec.Password, normal.MaxPassword)
	normal.Options(&spec.Options)
}

// Room joins a room's logic to its cell, its entry in the directory and its roster.
type Room struct {
	// Handle is for the package above, which keeps its own view of the room here.
	Handle atomic.Value

	shared       *shared
	entry        *directory.Entry
	grid         sched.Grid
	start        time.Duration // the time of tick 0
	roster       roster
	posted       atomic.Int64 // bytes that a [Remote] has queued
	announcement sync.Once
	announced    atomic.Bool
	measuring    atomic.Bool             // a command of MeasureIfQuiet waits
	founder      atomic.Pointer[Session] // the creator of a room with a pinned host, while it is on its way in
	restoration  *restoration            // until it is announced
	freezer      freezer
	cell         cell

	// passing is held during a pass, except while a hook runs. So the logic can be read from a hook as from any
	// other goroutine, and the hooks of two rooms can read each other's.
	passing sync.Mutex
	// These belong to the worker, once the room is announced.
	logic     *room.Room
	vacant    []*seat        // the first to be lost comes first
	doorway   []*reservation // of newcomers who wait for the founder, or for leavers to be gone
	expires   time.Duration  // while it is empty
	keptUntil time.Duration  // even if it is empty
	drainEnd  drainEnd
	movedTo   *destination // once it is handed over
	ending    codec.Reason // why it is about to close
	flushed   bool         // what waited has been routed, since it is ending
	closed    bool
	muted     bool // its hooks hear only that it has closed
}

// newRoom returns a room that is not listed yet, and has no worker.
func newRoom(s *shared, spec RoomSpec, permanent bool) (*Room, error) {
	spec.normalize()
	if err := s.checkSpec(&spec); err != nil {
		return nil, err
	}
	options := spec.Options
	options.Capacity = cmp.Or(options.Capacity, s.MaxRoomSize)
	options.TickRate = cmp.Or(options.TickRate, s.TickRate)
	r := &Room{shared: s, expires: sched.Never}
	r.entry = s.local.NewEntry(directory.Spec{
		Name: spec.Name, Game: spec.Game, Version: spec.Version, Password: spec.Password, Options: options, Permanent: permanent,
	}, r)
	return r, nil
}

// RoomOf returns the room that an entry stands for.
func RoomOf(entry *directory.Entry) *Room { return entry.Room.(*Room) }

// Open implements [directory.Room]. It gives the room the least loaded worker, and the next of that worker's phases.
func (r *Room) Open() {
	r.passing.Lock()
	defer r.passing.Unlock()
	info := &r.entry.Facts().Info
	w := r.shared.workers.lightest()
	r.shared.openRooms.Add(1)
	if from := r.restoration; from != nil {
		r.grid, r.start = w.takeRunningRoom(info.TickRate, from.takenAt-from.Time)
	} else {
		r.grid = w.takeRoom(info.TickRate)
		r.start = r.grid.TickZero(r.shared.Clock())
	}
	config := room.Config{
		Limits: r.shared.Limits, Start: r.start, TickRate: info.TickRate, Capacity: info.Capacity,
		Properties: info.Properties,
	}
	r.bindHooks(&config)
	r.logic = room.New(config)
	r.bindRules()
	r.cell.init(w, r)
	if r.restoration != nil {
		r.fill(r.restoration)
	}
}

func (r *Room) reserved() reserved.Rules {
	return reserved.Rules{Relay: r.shared.ReservedProperties, Room: r.entry.Facts().Info.ReservedProperties}
}

// SeatOfTicket implements [directory.Room].
func (r *Room) SeatOfTicket(ticket directory.TicketHash, user string) codec.MemberID {
	return r.roster.findTicket(ticket, user)
}

// SeatOfUser implements [directory.Room].
func (r *Room) SeatOfUser(user string) codec.MemberID { return r.roster.findUser(user) }

// Entry returns the room's names and settings.
func (r *Room) Entry() *directory.Entry { return r.entry }

// Members returns the members, by ID, and the host.
func (r *Room) Members() (members []MemberInfo, host codec.MemberID) { return r.roster.read() }

// Internals returns the worker's own state, for a simulation to check between passes.
func (r *Room) Internals() (logic *room.Room, start time.Duration, worker *sched.Worker) {
	return r.logic, r.start, r.cell.worker.Worker
}

// Close frees the room's name at once, and has its worker end it.
func (r *Room) Close(reason codec.Reason) {
	reason = r.shared.logs.refusalOf(reason).Reason
	r.unlist()
	r.cell.post(func(time.Duration) { r.end(reason) })
}

func (r *Room) unlist() {
	if r.entry.Close() {
		r.tidyDirectory()
	}
}

// tidyDirectory lets a cluster learn promptly that the name is free.
func (r *Room) tidyDirectory() {
	if r.shared.directory.Remote() {
		r.shared.background.clerk.Do(r.shared.local.Tidy)
	}
}

func (r *Room) setAway(now time.Duration, m *room.Member, away bool) {
	if m.Away() != away {
		r.logic.SetAway(now, m, away)
		r.noteMember(m)
	}
}

// noteMember follows a change to a member, of which all others are told.
func (r *Room) noteMember(m *room.Member) {
	r.roster.put(m, r.logic.Host())
	r.cell.noteNews()
}

func (r *Room) beginExpiry(now time.Duration) {
	if ttl := r.entry.Facts().EmptyTTL; ttl > 0 || !r.entry.Permanent {
		r.expires = max(now+ttl, r.keptUntil)
	}
}

// end has the room close at its next step: a command may be running within its tick.
func (r *Room) end(reason codec.Reason) {
	r.unlist()
	r.ending = cmp.Or(r.ending, reason)
}

// closeIfDue closes a room that was told to or has expired. It reports false if the slice ran out first.
func (r *Room) closeIfDue(now time.Duration, slice *sched.Slice) (done bool) {
	if !r.endVacancies(now, now, codec.Timeout, slice) {
		return false
	}
	if r.ending == "" && now >= r.expires {
		r.expires = sched.Never
		if r.entry.CloseIfEmpty() {
			r.ending = codec.Left
			r.tidyDirectory()
		}
	}
	if r.ending == "" || r.closed {
		return true
	}
	if !r.flushed {
		r.flushed = true
		r.logic.End(now)
	}
	if !r.dismissMembers(now, slice) || !r.endVacancies(now, sched.Never, r.ending, slice) {
		return false
	}
	r.closed = true
	r.cell.worker.releaseRoom(r.grid)
	roomPlumbing.EndRecordings(r.logic, now, r.ending)
	r.logic.Close()
	r.shared.openRooms.Add(-1)
	return true
}

func (r *Room) dismissMembers(now time.Duration, slice *sched.Slice) (done bool) {
	for _, s := range r.cell.sessions {
		if s.stay.member == nil {
			continue
		}
		s.leave(now, &codec.Error{Reason: r.ending}, keepReliable)
		if !slice.Allows(sched.Heavy) {
			return false
		}
	}
	return true
}

// step runs the room's logic. It reports whether that may have queued something, and whether it must run again at once.
func (r *Room) step(now time.Duration) (ticked, workDue bool) {
	if !r.closed {
		ticked = r.logic.Step(now)
		workDue = r.logic.Deadline() <= now
	}
	takeCounts(r.logic, r.cell.counters())
	return ticked, workDue
}

func (r *Room) isBetweenTicks() bool { return r.closed || r.logic.Deadline() != 0 }

func (r *Room) deadline() time.Duration {
	switch {
	case len(r.doorway) > 0 && r.mayAdmit():
		return 0
	case r.closed:
		return sched.Never
	case r.ending != "":
		return 0
	}
	return min(r.logic.Deadline(), r.expires, r.nextVacancyEnd())
}

func takeCounts(logic *room.Room, c *meter.Counters) {
	if deltas := roomPlumbing.TakeDeltaCounts(logic); deltas.SavedIn+deltas.SavedOut+deltas.BaselineMisses > 0 {
		c.SavedIn.Add(deltas.SavedIn)
		c.SavedOut.Add(deltas.SavedOut)
		c.BaselineMisses.Add(deltas.BaselineMisses)
	}
	counts := logic.TakeCounts()
	if counts == (room.Counts{}) {
		return
	}
	c.Ticks.Add(counts.Ticks)
	c.SkippedTicks.Add(counts.SkippedTicks)
	c.Messages.Add(counts.Messages)
	c.Deliveries.Add(counts.Deliveries)
	c.Drop(meter.MessageQuota, counts.OverQuota)
	c.Drop(meter.OutOfOrder, counts.OutOfOrder)
	c.Drop(meter.Hook, counts.Filtered)
	c.Drop(meter.StateRefused, counts.RefusedState)
}
