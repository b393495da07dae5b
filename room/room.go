// Package room is the logic of one room: members, routing, the state table, properties and the tick's
// snapshot. It writes to its members' queues and does no I/O. Time comes in as a duration since any
// fixed origin. Except for [Ring], nothing here is safe for concurrent use.
//
// Programs that embed a relay use package relay, which drives this one.
package room

// Data passes through the files in this order:
//
//	stage.go     what arrives waits for the tick           state.go    a write changes an entry's latest version
//	flow.go      quotas and receivers may hold it back     publish.go  the tick shows that version
//	snapshot.go  it is encoded once, into a run
//	fanout.go    each run goes to its recipients' queues   view.go     a queue that missed runs reads the table
//
// upload.go and deltas.go take and show values as differences from those in baselines.go.
// guard.go decides on writes and properties, and read.go and record.go let others look.
// tick.go drives them all, a slice of work at a time. save.go and restore.go take a room to another process.

import (
	"sync/atomic"
	"time"

	"github.com/tickrelay/tickrelay/backpressure"
	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/feed"
	"github.com/tickrelay/tickrelay/internal/recording"
)

// Limits are shared by all rooms of a relay. Sizes are in bytes.
type Limits struct {
	codec.Limits
	StateBytes int               // for a room; half is divided among its seats, and half is first come, first served
	Backlog    int               // reliable data for one member
	Groups     int               // subscriptions of one member
	Messages   backpressure.Rate // from one member
	FanOut     backpressure.Rate // bytes times recipients, from one member
	Memory     int64             // for all rooms: beyond it, growth is refused
	Buffered   *atomic.Int64     // what all rooms use of Memory

	stateBytes, stateEntries, baselineBytes atomic.Int64 // of all rooms
}

// Config describes a new room. The callbacks may be nil.
type Config struct {
	Limits     *Limits
	Start      time.Duration // the time of tick 0
	TickRate   int
	Capacity   int
	Properties codec.Properties

	// OnMessage may change a member's message before it is routed, or return false to drop it.
	OnMessage func(from *Member, m *codec.Message) bool
	// OnTick runs in each tick, after the members' messages and before the snapshot. It may call the room.
	OnTick func(tick uint64)
	// OnLeft runs when the others are told that a member left.
	OnLeft func(m *Member, reason codec.Reason)
}

// Counts are what happened in a room.
type Counts struct {
	Ticks, SkippedTicks uint64
	Messages            uint64 // messages and state writes taken in
	Deliveries          uint64 // the same times recipients
	OverQuota           uint64 // unreliable messages dropped
	OutOfOrder          uint64 // sequenced messages dropped
	Filtered            uint64 // messages that OnMessage dropped
	RefusedState        uint64
}

// Room relays between its members, once a tick.
type Room struct {
	plumbingHatch
	config      Config
	rules       rules
	clock       clock
	ticker      ticker
	counts      Counts
	deltaCounts deltaCounts

	members  []*Member // by ID; includes those who are leaving
	syncing  int       // how many are still being sent the room as of their join
	leaving  int
	partings partings
	relay    Member // member 0
	host     codec.MemberID
	seats    seats
	roster   *feed.Roster // nil until a join needs it, and after it has become untrue
	groups   map[codec.Group][]*Member

	properties codec.Properties
	staged     *stage    // nil while nothing waits for the tick
	snapshot   *snapshot // nil but for the time that a slice of work takes
	log        feed.Log
	state      stateTable
	taps       []*recording.Tap
}

// New returns an empty room.
func New(config Config) *Room {
	r := &Room{
		config:     config,
		clock:      clock{start: config.Start, rate: uint64(config.TickRate)},
		ticker:     ticker{wantedSince: never, slice: workPerSlice},
		properties: codec.Properties{}.With(config.Properties),
	}
	r.relay.room, r.relay.limits = r, &config.Limits.Limits
	r.log.Meter = feed.Meter{Used: config.Limits.Buffered, Limit: config.Limits.Memory}
	r.state.board.Account = config.Limits.Buffered
	return r
}

// TakeCounts returns what happened since the last call.
func (r *Room) TakeCounts() (counts Counts) {
	counts, r.counts = r.counts, Counts{}
	return counts
}

// Relay returns member 0, which may do anything, and has no quota.
func (r *Room) Relay() *Member { return &r.relay }

// Properties returns the room's properties. The map is replaced, never changed.
func (r *Room) Properties() codec.Properties { return r.properties }

// Reconfigure takes the room's new capacity from info, and tells the members of its settings.
func (r *Room) Reconfigure(now time.Duration, by *Member, info codec.RoomInfo) {
	r.config.Capacity = info.Capacity
	r.recountOverflow()
	info.Properties = nil
	r.Broadcast(now, &codec.Control{Op: codec.OpRoomChanged, Member: by.id, Info: &info})
}

// Broadcast queues a control message for every member.
func (r *Room) Broadcast(now time.Duration, message *codec.Control) {
	run := r.encode(message)
	r.offer(run, r.members, func(m *Member) { m.queue.PushControl(now, run.All(), 0) })
	run.Release()
}

// encode returns the message as a run that is charged to the meter.
func (r *Room) encode(message *codec.Control) *codec.Run {
	run := message.Run()
	run.Meter(r.meter().Used)
	return run
}

// offer has push hand the run to each recipient who is present. Queues that are behind share one record of it.
func (r *Room) offer(run *codec.Run, recipients []*Member, push func(*Member)) {
	const fewRecipients = 2 // for whom a record would take more memory than it saves
	if len(recipients) > fewRecipients {
		r.log.Offer(run.All())
	}
	for _, m := range recipients {
		if m.isPresent() {
			push(m)
		}
	}
	r.log.EndOffer()
	r.ticker.spend(len(recipients) * workPerPush)
}

// Close gives back what the room holds of the relay's memory. It follows [Room.End], and the leave of every member.
func (r *Room) Close() {
	for _, m := range r.members {
		if r.config.OnLeft != nil {
			r.config.OnLeft(m, m.leaving)
		}
		m.forgetIntroduction()
	}
	if r.rules.OnClosed != nil {
		r.rules.OnClosed()
	}
	r.members = nil
	r.discardStaged()
	r.ticker.phase = betweenTicks
	r.closeState()
}

func (r *Room) meter() feed.Meter { return r.log.Meter }
