// Package room is the logic of one room: members, routing, the state table, properties and the tick's
// snapshot. It writes to its members' queues and does no I/O. Time comes in as a duration since any
// fixed origin. Except for [Ring], nothing here is safe for concurrent use.
//
// Programs that embed a relay use package relay, which drives this one.
package room

import (
	"math"
	"sync/atomic"
	"time"

	"github.com/tickrelay/tickrelay/backpressure"
	"github.com/tickrelay/tickrelay/codec"
)

const (
	// urgentSpacing bounds the packets that urgent messages cause.
	urgentSpacing = 2 * time.Millisecond
	// tickSlack is how long after a tick's time it still takes what has only just been read.
	tickSlack = 3 * time.Millisecond
	never     = time.Duration(math.MaxInt64)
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

	state atomic.Int64 // the part of that which is state
}

func (l *Limits) addState(bytes int) {
	if bytes != 0 {
		l.Buffered.Add(int64(bytes))
		l.state.Add(int64(bytes))
	}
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
	config     Config
	members    []*Member // by ID; includes those who are leaving
	leaving    int
	relay      Member // member 0
	groups     map[codec.Group][]*Member
	properties codec.Properties
	lastID     codec.MemberID
	host       codec.MemberID

	tick         uint64
	pendingSince time.Duration // when the oldest thing arrived that waits for a tick
	flushed      time.Duration
	ending       bool
	urgent       bool
	work         *workspace // nil while nothing is staged
	state        stateTable
	counts       Counts
}

// New returns an empty room.
func New(config Config) *Room {
	r := &Room{config: config, properties: codec.Properties{}.With(config.Properties), pendingSince: never}
	r.relay.room = r
	return r
}

// TakeCounts returns what happened since the last call.
func (r *Room) TakeCounts() (counts Counts) {
	counts, r.counts = r.counts, Counts{}
	return counts
}

// Relay returns member 0, which may do anything, and has no quota.
func (r *Room) Relay() *Member { return &r.relay }

// Host returns the host, or 0 in an empty room.
func (r *Room) Host() codec.MemberID { return r.host }

// Properties returns the room's properties. The map is replaced, never changed.
func (r *Room) Properties() codec.Properties { return r.properties }

func (r *Room) tickAt(now time.Duration) uint64 {
	elapsed, rate := uint64(max(0, now-r.config.Start)), uint64(r.config.TickRate)
	return elapsed/1e9*rate + elapsed%1e9*rate/1e9
}

func (r *Room) timeOf(tick uint64) time.Duration {
	rate := uint64(r.config.TickRate)
	return r.config.Start + time.Duration(tick/rate*1e9+(tick%rate*1e9+rate-1)/rate)
}

func (r *Room) period() time.Duration { return time.Second / time.Duration(r.config.TickRate) }

func (r *Room) wantTick(now time.Duration) { r.pendingSince = min(r.pendingSince, now) }

// Deadline returns when [Room.Step] next has work. An idle room has none.
func (r *Room) Deadline() time.Duration {
	switch {
	case r.urgent:
		return min(r.flushed+urgentSpacing, r.timeOf(r.tick+1))
	case r.pendingSince != never || r.config.OnTick != nil:
		return r.timeOf(r.tick + 1)
	}
	return never
}

// Step runs the tick if one is due, or else flushes urgent messages, and reports whether it did either.
// Ticks have absolute times: after an overrun, those that were missed are skipped and counted. Call Step
// before each flush of the members' queues.
func (r *Room) Step(now time.Duration) bool {
	if tick := r.tickAt(now); tick > r.tick {
		first := max(r.tick+1, r.tickAt(min(r.pendingSince, now))+1)
		if r.config.OnTick != nil && r.tick > 0 {
			first = r.tick + 1
		}
		r.tick = tick
		if first <= tick || r.config.OnTick != nil || r.pendingSince != never && now-r.timeOf(tick) < tickSlack {
			r.counts.SkippedTicks += tick - min(first, tick)
			r.runTick(now)
			return true
		}
	}
	if !r.urgent || now < r.flushed+urgentSpacing {
		return false
	}
	r.Flush(now)
	return true
}

// Flush routes the messages that wait for the next tick now.
func (r *Room) Flush(now time.Duration) {
	r.routeStaged(now, false)
	r.fanOut(now)
	r.flushed = now
}

// End routes everything that waits, whatever the quotas and flow control say, since the room is about to close.
func (r *Room) End(now time.Duration) {
	r.ending = true
	r.routeStaged(now, true)
	r.fanOut(now)
}

// NextTick returns the time of the first tick after now. It is safe for concurrent use.
func (r *Room) NextTick(now time.Duration) time.Duration { return r.timeOf(r.tickAt(now) + 1) }

func (r *Room) runTick(now time.Duration) {
	r.counts.Ticks++
	r.routeStaged(now, true)
	if r.config.OnTick != nil {
		r.config.OnTick(r.tick)
		r.routeStaged(now, false)
	}
	r.pendingSince = never
	r.publishState(now)
	r.fanOut(now)
	r.finishLeaving(now)
}

// Reconfigure takes the room's new capacity from info, and tells the members of its settings.
func (r *Room) Reconfigure(now time.Duration, by *Member, info codec.RoomInfo) {
	r.config.Capacity, r.state.overflow = info.Capacity, 0
	for _, m := range r.holders() {
		r.state.overflow += r.overflowOf(int(m.bytes))
	}
	info.Properties = nil
	r.Broadcast(now, &codec.Control{Op: codec.OpRoomChanged, Member: by.id, Info: &info})
}

// Broadcast queues a control message for every member.
func (r *Room) Broadcast(now time.Duration, message *codec.Control) {
	run := message.Run()
	for _, m := range r.members {
		if m.queue != nil {
			m.queue.PushControl(now, run.All(), 0)
		}
	}
	run.Release()
}

// Close gives back what the room holds of the relay's memory. It follows [Room.End], and the leave of every member.
func (r *Room) Close() {
	for _, m := range r.members {
		if r.config.OnLeft != nil {
			r.config.OnLeft(m, m.leaving)
		}
	}
	r.config.Limits.addState(-r.state.bytes)
	r.members, r.work, r.state = nil, nil, stateTable{}
}

func (r *Room) outOfMemory() bool { return r.config.Limits.Buffered.Load() > r.config.Limits.Memory }
