package room

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/tickrelay/tickrelay/backpressure"
	"github.com/tickrelay/tickrelay/codec"
)

// Profile is what the others are told of a member.
type Profile struct {
	Name       string
	User       string
	Properties codec.Properties
	Data       any // the caller's own
}

// Member is a seat in a room.
type Member struct {
	room    *Room
	queue   *backpressure.Queue // nil once it is leaving
	profile Profile
	id      codec.MemberID
	leaving codec.Reason
	groups  []codec.Group
	away    bool

	inbox
	holdings
	lastBatch        int    // its later messages must not land in an earlier batch
	skipFrom, skipTo uint16 // its own entries in the batch being fanned out
}

// ID returns the member's ID.
func (m *Member) ID() codec.MemberID { return m.id }

// Profile returns the member's profile. Its properties are replaced, never changed.
func (m *Member) Profile() Profile { return m.profile }

// Away reports whether the member is shown as silent.
func (m *Member) Away() bool { return m.away }

func (m *Member) isRelay() bool { return m.id == 0 }

func (m *Member) introduction() *codec.Run {
	p := &m.profile
	return (&codec.Control{Op: codec.OpMemberJoined, Member: m.id, Name: p.Name, User: p.User, Properties: p.Properties, Away: m.away}).Run()
}

func (m *Member) tell(now time.Duration, message *codec.Control, ordering backpressure.Ordering) {
	run := message.Run()
	m.queue.PushControl(now, run.All(), ordering)
	run.Release()
}

// Member returns the member with the ID, or nil if there is none or it is leaving.
func (r *Room) Member(id codec.MemberID) *Member {
	i, found := slices.BinarySearchFunc(r.members, id, func(m *Member, id codec.MemberID) int { return cmp.Compare(m.id, id) })
	if !found || r.members[i].queue == nil {
		return nil
	}
	return r.members[i]
}

// Join seats a member, whose queue gets "joined", the roster, the state and "synced". The caller has
// checked the capacity. request is the ID of the join request.
func (r *Room) Join(now time.Duration, queue *backpressure.Queue, profile Profile, request uint32, info codec.RoomInfo) (*Member, error) {
	if r.lastID == math.MaxInt32 {
		return nil, codec.RoomFull.With("the room has used all its member IDs")
	}
	// Members who left may still be delivering what they had sent.
	if r.leaving >= r.config.Capacity+8 {
		return nil, codec.TryAgain.With("the room is still delivering for members who left")
	}
	r.lastID++
	m := &Member{room: r, queue: queue, profile: profile, id: r.lastID}
	introduction := m.introduction()
	for _, other := range r.members {
		if other.queue != nil {
			other.queue.PushJoined(now, introduction.All(), m.id)
		}
	}
	introduction.Release()

	if r.host == 0 {
		r.host = m.id
	}
	info.Properties = r.properties
	m.tell(now, &codec.Control{
		Op: codec.OpJoined, ID: request, Member: m.id, Host: r.host, Info: &info,
		Name: profile.Name, User: profile.User, Properties: profile.Properties,
		TimeMicros: uint64(max(0, now-r.config.Start).Microseconds()),
	}, backpressure.Barrier|backpressure.Fence)
	for _, other := range r.members {
		run := other.introduction()
		queue.PushControl(now, run.All(), 0)
		run.Release()
	}
	if len(r.members) == 0 {
		r.showRelaysValues()
	}
	r.members = append(r.members, m)
	ttl := max(time.Duration(r.config.Limits.UnreliableTTLMillis)*time.Millisecond, 2*r.period())
	queue.Join((*view)(m), m.visibleState(), (&codec.Control{Op: codec.OpSynced}).Run(), ttl)
	r.electHost(now)
	r.adoptOrphans(now)
	return m, nil
}

// Leave unseats a member at once, and stops writing to its queue. The others are told at a later tick,
// after everything reliable that it sent.
func (r *Room) Leave(now time.Duration, m *Member, reason codec.Reason) {
	for len(m.groups) > 0 {
		r.leaveGroup(m, m.groups[0])
	}
	m.queue, m.leaving = nil, reason
	r.leaving++
	r.electHost(now)
	r.bequeath(now, m)
	r.wantTick(now)
}

func (r *Room) finishLeaving(now time.Duration) {
	for i := 0; i < len(r.members); {
		m := r.members[i]
		if m.queue != nil || m.waitingCost > 0 {
			i++
			continue
		}
		// Its last state goes reliably, so much of it waits for headroom as a large message does.
		if m.bytes > smallState && r.anyFull(now) {
			r.wantTick(now)
			i++
			continue
		}
		r.members, r.leaving = slices.Delete(r.members, i, i+1), r.leaving-1
		left := (&codec.Control{Op: codec.OpMemberLeft, Member: m.id, Reason: m.leaving}).Run()
		for _, other := range r.members {
			if other.queue != nil {
				other.pushLastState(now, m)
				other.queue.PushParting(now, left.All(), m.id)
			}
		}
		left.Release()
		r.forgetState(m)
		if r.config.OnLeft != nil {
			r.config.OnLeft(m, m.leaving)
		}
	}
}

// SetAway shows a member as silent, or as back.
func (r *Room) SetAway(now time.Duration, m *Member, away bool) {
	if m.away == away {
		return
	}
	m.away = away
	message := codec.Control{Op: codec.OpMemberBack, Member: m.id}
	if away {
		message.Op = codec.OpMemberAway
	}
	r.Broadcast(now, &message)
	r.electHost(now)
}

// electHost replaces a host who is gone or away by the longest-standing member who is neither.
func (r *Room) electHost(now time.Duration) {
	host := r.Member(r.host)
	for _, m := range r.members {
		if m.queue != nil && (host == nil || host.away && !m.away) {
			host = m
		}
	}
	if host == nil {
		r.host = 0
		return
	}
	r.setHost(now, host)
}

func (r *Room) setHost(now time.Duration, m *Member) {
	if r.host != m.id {
		r.host = m.id
		r.Broadcast(now, &codec.Control{Op: codec.OpHostChanged, Host: m.id})
	}
}
