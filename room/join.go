package room

import (
	"math"
	"time"

	"github.com/tickrelay/tickrelay/backpressure"
	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/feed"
	"github.com/tickrelay/tickrelay/internal/recording"
	"github.com/tickrelay/tickrelay/internal/seating"
	"github.com/tickrelay/tickrelay/room/internal/board"
)

// spareLeavers is how many more members than its capacity a room may still be delivering for.
const spareLeavers = 8

// seats gives each member an ID that is never used again, and a small number that is.
type seats struct {
	lastID codec.MemberID
	made   int
	free   []int
}

func (s *seats) take() (id codec.MemberID, seat int) {
	s.lastID++
	if last := len(s.free) - 1; last >= 0 {
		seat, s.free = s.free[last], s.free[:last]
		return s.lastID, seat
	}
	s.made++
	return s.lastID, s.made - 1
}

func (s *seats) giveBack(seat int) { s.free = append(s.free, seat) }

// Join seats a member, whose queue gets "joined", the roster, the state and "synced". The caller has
// checked the capacity. request is the ID of the join request.
func (r *Room) Join(now time.Duration, queue *backpressure.Queue, profile Profile, request uint32, info codec.RoomInfo) (*Member, error) {
	return plumbing{}.Admit(r, now, profile, seating.Arrival{Queue: queue, Request: request, Info: info})
}

// AwaitsLeavers reports whether the room is full but for members whose leave has not been told yet. Whoever
// is admitted meanwhile makes it seem over its capacity.
func (plumbing) AwaitsLeavers(r *Room) bool {
	return r.leaving > 0 && len(r.members) >= r.config.Capacity
}

// Admit is [Room.Join] for a client that may get a ticket and a pass.
func (plumbing) Admit(r *Room, now time.Duration, profile Profile, arrival seating.Arrival) (*Member, error) {
	if r.seats.lastID == math.MaxInt32 {
		return nil, codec.RoomFull.With("the room has used all its member IDs")
	}
	if r.leaving >= r.config.Capacity+spareLeavers {
		return nil, codec.TryAgain.With("the room is still delivering for members who left")
	}
	id, seat := r.seats.take()
	m := &Member{room: r, id: id, seated: true, profile: profile, joinedAt: r.ticker.tick, reader: feed.Reader{Log: &r.log, Seat: seat}}
	r.record(now, m.described(recording.Joined))
	wasDeserted := r.host == 0
	if wasDeserted {
		r.host = id
		r.record(now, recording.Event{Type: recording.Host, Member: id})
	}
	if len(r.members) == 0 {
		r.showRelaysValues()
	}
	r.welcome(now, m, arrival, false)
	r.introduce(now, m)
	r.electHost(now)
	if wasDeserted {
		r.adoptOrphans(now, m)
	}
	return m, nil
}

func (r *Room) welcome(now time.Duration, m *Member, arrival seating.Arrival, rejoined bool) {
	m.queue, m.limits = arrival.Queue, &r.config.Limits.Limits
	m.askRecipient()
	arrival.Info.Properties = r.properties
	m.tell(now, &codec.Control{
		Op: codec.OpJoined, ID: arrival.Request, Member: m.id, Host: r.host, Info: &arrival.Info,
		Name: m.profile.Name, User: m.profile.User, Properties: m.profile.Properties,
		Seat: arrival.Ticket, Pass: arrival.Pass, Rejoined: rejoined, Groups: m.groups,
		TimeMicros: uint64(max(0, now-r.config.Start).Microseconds()),
	}, backpressure.Barrier|backpressure.Fence)
	m.syncing = true
	r.syncing++
	m.lag = &lag{initial: []board.Walk{r.state.board.Walk(0)}}
	for _, group := range m.groups {
		m.lag.initial = append(m.lag.initial, r.state.board.Walk(group))
	}
	m.queue.Join((*view)(m), nil, r.encode(&codec.Control{Op: codec.OpSynced}), r.unreliableTTL())
}

func (m *Member) askRecipient() {
	if recipient, says := m.profile.Data.(feed.Recipient); says {
		m.needsRemovals = recipient.NeedsRemovals()
	}
	taker, says := m.profile.Data.(feed.DeltaTaker)
	m.setTakesDeltas(says && taker.TakesDeltas())
}

func (r *Room) unreliableTTL() time.Duration {
	return max(time.Duration(r.config.Limits.UnreliableTTLMillis)*time.Millisecond, 2*r.clock.period())
}

// introduce tells the others of the member, and makes it one of them.
func (r *Room) introduce(now time.Duration, m *Member) {
	introduction := m.introduced()
	push := (*backpressure.Queue).PushJoined
	if len(r.members)+r.partings.recent(now) >= r.config.Capacity {
		push = queuePlumbing.PushSuccessor
	}
	r.offer(introduction, r.members, func(other *Member) { push(other.queue, now, introduction.All(), m.id) })
	r.currentRoster().Add(introduction.All())
	r.members = append(r.members, m)
}

// endSync is for when the member has been sent the roster, or will not be. Joins that overlap share the
// encoded introductions; a room that nobody is joining does without.
func (r *Room) endSync(m *Member) {
	if !m.syncing {
		return
	}
	m.syncing = false
	r.syncing--
	if r.syncing == 0 {
		for _, member := range r.members {
			member.forgetIntroduction()
		}
	}
}

// introduced returns the message that tells others of the member, which the member holds.
func (m *Member) introduced() *codec.Run {
	if m.introduction == nil {
		p := &m.profile
		m.introduction = m.room.encode(&codec.Control{
			Op: codec.OpMemberJoined, Member: m.id, Name: p.Name, User: p.User, Properties: p.Properties, Away: m.away,
		})
	}
	return m.introduction
}

// forgetIntroduction is for when the member has changed or gone. Joins under way keep the roster that they have.
func (m *Member) forgetIntroduction() {
	if m.introduction != nil {
		m.introduction.Release()
		m.introduction = nil
	}
	if r := m.room; r.roster != nil {
		r.roster.Release()
		r.roster = nil
	}
}

func (r *Room) currentRoster() *feed.Roster {
	if r.roster == nil {
		r.roster = feed.NewRoster()
		for _, m := range r.members {
			r.roster.Add(m.introduced().All())
		}
	}
	return r.roster
}
