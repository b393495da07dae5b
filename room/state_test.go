package room_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tickrelay/tickrelay/backpressure"
	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/testkit/fakelink"
	"github.com/tickrelay/tickrelay/room"
)

type values = map[codec.StateID]string

// modelEntry is what the room should hold, worked out from the requests that it accepted.
type modelEntry struct {
	value   string
	owner   *client
	options codec.StateOptions
	// sentBack says that its owner has come back, and has not written it since.
	sentBack bool
}

// stateModel does random things to a room's state, between any two slices of its ticks.
type stateModel struct {
	*rig
	random  *rand.Rand
	present []*client
	entries map[codec.StateID]*modelEntry
	names   []codec.StateID
	groups  map[*client]*[3]bool
	// What a leaver took with it keeps its name until the others have been told.
	taken []codec.StateID
}

func TestEveryMemberEndsWithTheRoomsState(t *testing.T) {
	for seed := range uint64(200) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			s := &stateModel{rig: newRig(t, nil), random: rand.New(rand.NewPCG(seed, 0)), entries: map[codec.StateID]*modelEntry{}, groups: map[*client]*[3]bool{}}
			s.SetSlice([]int{10, 60, 50_000}[seed%3])
			for range 5 {
				s.add()
			}
			for n := range 1500 {
				s.act(fmt.Sprint(n))
			}
			s.check()
		})
	}
}

func (s *stateModel) add() {
	c := s.arrive(nil)
	s.present, s.groups[c] = append(s.present, c), &[3]bool{true}
}

func (s *stateModel) someone() *client { return s.present[s.random.IntN(len(s.present))] }

func (s *stateModel) act(value string) {
	c := s.someone()
	switch roll := s.random.IntN(100); {
	case roll < 25:
		s.now += period / 3
		s.Step(s.now)
		s.exchange()
	case roll < 29:
		loss := 0.6 * s.random.Float64()
		c.loses = func() bool { return s.random.Float64() < loss }
		c.Stalled, c.Allowance = s.random.IntN(4) == 0, []int{5, 30, fakelink.Unlimited}[s.random.IntN(3)]
	case roll < 30:
		s.replace(c)
	case roll < 31:
		s.crash(c)
	case roll < 38:
		s.toggle(c, codec.Group(1+s.random.IntN(2)))
	case roll < 55 || len(s.names) == 0:
		s.create(c, value)
	default:
		s.change(s.names[s.random.IntN(len(s.names))], value)
	}
}

func (s *stateModel) randomOptions() codec.StateOptions {
	return codec.StateOptions{Group: codec.Group(s.random.IntN(3)), Keep: s.random.IntN(3) == 0}
}

func (s *stateModel) create(c *client, value string) {
	id, options := c.key(s.random.IntN(30)), s.randomOptions()
	if s.entries[id] == nil && !slices.Contains(s.taken, id) {
		c.write(id, value, &options)
		s.entries[id], s.names = &modelEntry{value, c, options, false}, append(s.names, id)
	}
}

func (s *stateModel) change(id codec.StateID, value string) {
	e := s.entries[id]
	switch roll := s.random.IntN(10); {
	case e == nil:
	case roll == 0:
		s.want(e.owner.askAbout(codec.OpDeleteState, id, 0), nil)
		delete(s.entries, id)
	case roll == 1:
		heir := s.someone()
		s.want(e.owner.askAbout(codec.OpGiveState, id, heir.id), nil)
		e.owner = heir
	case roll == 2:
		e.value, e.options, e.sentBack = value, s.randomOptions(), false
		e.owner.write(id, value, &e.options)
	case roll == 3:
		e.value = value
		s.want(s.WriteState(s.now, &codec.State{ID: id, Data: []byte(value)}), nil)
	default:
		e.value, e.sentBack = value, false
		e.owner.write(id, value, nil)
	}
}

func (s *stateModel) toggle(c *client, group codec.Group) {
	subscribed := &s.groups[c][group]
	if *subscribed {
		s.want(c.unsubscribe(group), nil)
	} else {
		s.want(c.subscribe(group), nil)
	}
	*subscribed = !*subscribed
}

func (s *stateModel) replace(c *client) {
	c.leave(false)
	s.present = slices.DeleteFunc(s.present, func(other *client) bool { return other == c })
	host := s.present[slices.IndexFunc(s.present, func(c *client) bool { return c.id == s.Host() })]
	for id, e := range s.entries {
		switch {
		case e.owner != c:
		case e.options.Keep:
			e.owner = host
		default:
			delete(s.entries, id)
			s.taken = append(s.taken, id)
		}
	}
	s.add()
}

// crash leaves the client's seat vacant for a few slices, and has another reclaim it.
func (s *stateModel) crash(c *client) {
	c.vacate()
	for range s.random.IntN(4) {
		s.now += period / 3
		s.Step(s.now)
		s.exchange()
	}
	next := s.reclaim(c)
	s.present[slices.Index(s.present, c)], s.groups[next] = next, s.groups[c]
	for _, e := range s.entries {
		if e.owner == c {
			e.owner, e.sentBack = next, true
		}
	}
}

func (s *stateModel) check() {
	for _, c := range s.clients {
		c.loses, c.Stalled, c.Allowance = nil, false, fakelink.Unlimited
	}
	s.run(8)
	for _, c := range s.present {
		want := values{}
		for id, e := range s.entries {
			if e.owner != c && s.groups[c][e.options.Group] {
				want[id] = e.value
			}
			if seen := c.entries[id]; e.owner == c && e.sentBack && (seen.Removed || string(seen.Data) != e.value) {
				s.t.Fatalf("member %d came back to %+v as its entry %v, and not to %q", c.id, seen, id, e.value)
			}
			if seen := c.entries[id]; e.owner == c && id.Origin != c.id && (seen.Removed || seen.Owner != c.id) {
				s.t.Fatalf("member %d does not know that it owns %v", c.id, id)
			}
		}
		c.wantView(want)
		if !c.Queue.Empty() {
			s.t.Fatalf("member %d still has a queue: %+v", c.id, c.Queue.Stats())
		}
	}
}

func TestSlowMemberGetsEveryEntryInTurnAndAlwaysItsLatestValue(t *testing.T) {
	const keys = 200
	r := newRig(t, nil)
	m := r.members(2)
	m[1].Allowance = 100 // about a twelfth of each tick
	for tick := range 100 {
		m[0].fill(keys, fmt.Sprintf("%03d", tick), nil)
		r.run(1)
		if tick < 20 {
			continue
		}
		for key := range keys {
			if got := m[1].view()[m[0].key(key)]; got < fmt.Sprintf("%03d", tick-20) {
				t.Fatalf("at tick %d, key %d is from tick %q", tick, key, got)
			}
		}
	}
	m[1].Queue.Trim(false)
	if stats := m[1].Queue.Stats(); stats.StateKeys > keys || int(stats.Superseded)+stats.StateKeys+m[1].valuesSent != 100*keys {
		t.Errorf("%d values were sent, and the queue reports %+v", m[1].valuesSent, stats)
	}
}

func TestMemberWhoMissedATickIsSentOnlyWhatChanged(t *testing.T) {
	r := newRig(t, nil)
	m := r.members(2)
	m[0].fill(1000, "old", nil)
	r.run(2)
	m[1].Stalled, m[1].valuesSent = true, 0
	m[0].write(m[0].key(500), "new", nil)
	r.run(2)
	m[1].Stalled = false
	r.run(1)
	if m[1].valuesSent != 1 || m[1].view()[m[0].key(500)] != "new" {
		t.Errorf("%d values were sent", m[1].valuesSent)
	}
}

func TestEntriesAtRestGetTheirTurnBesideATickThatFillsTheLink(t *testing.T) {
	r := newRig(t, nil)
	m := r.members(3)
	m[2].Stalled = true
	m[1].fill(300, "at rest", nil)
	r.run(1)
	m[2].Stalled, m[2].Allowance = false, 50*6+1
	for tick := range 60 {
		m[0].fill(50, fmt.Sprintf("%03d", tick), nil)
		r.run(1)
	}
	if got := len(m[2].view()); got != 350 {
		t.Errorf("it has %d entries", got)
	}
}

func TestWhatMembersLackTakesNoMemory(t *testing.T) {
	const keys = 256
	r := newRig(t, nil)
	m := r.members(64)
	for _, c := range m {
		c.Stalled = true
		c.fill(keys, "value", nil)
	}
	table := r.buffered()
	r.run(2)
	if r.buffered() != table || m[0].Queue.Stats().StateKeys != 63*keys {
		t.Errorf("the table takes %d bytes and the room %d, with %+v", table, r.buffered(), m[0].Queue.Stats())
	}
}

func TestShortOfMemoryAMemberCatchesUpOneRunAtATime(t *testing.T) {
	r := newRig(t, func(c *room.Config) { c.Limits.Memory = 1 << 20 })
	m := r.members(2)
	m[1].Stalled = true
	m[0].fill(1000, fmt.Sprintf("%100s", ""), nil)
	r.run(1)
	r.limits.Buffered.Add(600 << 10)
	defer r.limits.Buffered.Add(-600 << 10)
	m[1].Stalled = false
	if first, second := len(m[1].Flush(r.now)), len(m[1].Flush(r.now)); first == 0 || first > 10 || second > 0 {
		t.Errorf("%d datagrams, and %d more before any was acknowledged", first, second)
	}
	r.run(20)
	if got := len(m[1].view()); got != 1000 {
		t.Errorf("it has %d entries", got)
	}
}

func TestRemovalsThatAMemberDoesNotTakeCountAsItsBacklog(t *testing.T) {
	r := newRig(t, nil)
	m := r.members(2)
	m[1].Stalled = true
	for key := range 1000 {
		m[0].write(m[0].key(key), "bullet", nil)
		r.run(1)
		r.want(m[0].askAbout(codec.OpDeleteState, m[0].key(key), 0), nil)
	}
	r.run(1)
	if backlog, _ := m[1].Queue.Backlog(r.now); backlog != 8*1000 || r.buffered() < 16*1000 {
		t.Errorf("a backlog of %d, and %d bytes on the meter", backlog, r.buffered())
	}
	m[1].Stalled = false
	r.run(1)
	if r.buffered() != 0 {
		t.Errorf("%d bytes are left on the meter", r.buffered())
	}
}

func TestLeaversLastValuesReachOnlyThoseWhoMayLackThem(t *testing.T) {
	r := newRig(t, nil)
	m := r.members(3)
	m[2].Stalled = true
	m[0].fill(100, "old", nil)
	for tick := range 200 {
		m[0].write(m[0].key(0), fmt.Sprint(tick), nil)
		r.run(1)
	}
	m[1].valuesSent, m[1].loses = 0, func() bool { return false }
	m[0].write(m[0].key(0), "last", nil)
	m[0].leave(false)
	r.run(1)
	m[2].Stalled = false
	r.run(2)
	for _, c := range m[1:] {
		if c.wantView(values{}); string(c.entries[m[0].key(0)].Data) != "last" || len(c.entries) != 100 {
			t.Errorf("member %d saw %d entries, and %q last", c.id, len(c.entries), c.entries[m[0].key(0)].Data)
		}
	}
	if m[1].valuesSent > 2 {
		t.Errorf("a member who kept up was sent %d values", m[1].valuesSent)
	}
}

func TestEachRefusedWriteDrawsANotice(t *testing.T) {
	r := newRig(t, func(c *room.Config) { c.Limits.StateKeys = 6 })
	c := r.members(1)[0]
	c.fill(200, "value", nil)
	r.run(1)
	if refused := r.TakeCounts().RefusedState; len(c.notices) != 194 || refused != 194 {
		t.Fatalf("%d notices for %d refusals", len(c.notices), refused)
	}
	for i, notice := range c.notices {
		if notice.Reason != codec.StateLimit || notice.Key != uint32(6+i) {
			t.Fatalf("notice %d is %+v", i, notice)
		}
	}
	c.fill(5000, "a flood", nil)
	r.run(1)
	if last := c.notices[len(c.notices)-1]; len(c.notices) > 1100 || last.Reason != codec.RateLimited {
		t.Errorf("%d notices, the last %+v", len(c.notices), last)
	}
}

func TestOwnership(t *testing.T) {
	r := newRig(t, nil)
	m := r.members(3)
	ball, fixed := m[0].key(1), m[0].key(2)
	m[0].write(ball, "ball", &codec.StateOptions{Claimable: true, Keep: true})
	m[0].write(fixed, "fixed", nil)
	r.want(m[1].askAbout(codec.OpClaimState, fixed, m[0].id), codec.NotOwner)
	r.want(m[1].askAbout(codec.OpDeleteState, fixed, 0), codec.NotOwner)
	r.want(m[1].askAbout(codec.OpClaimState, m[0].key(3), m[0].id), codec.StateNotFound)
	r.want(m[0].askAbout(codec.OpGiveState, fixed, 9), codec.MemberNotFound)
	r.want(m[1].askAbout(codec.OpClaimState, ball, m[0].id), nil)
	r.want(m[2].askAbout(codec.OpClaimState, ball, m[0].id), codec.Conflict)
	m[0].write(ball, "not mine", nil)
	r.run(1)
	m[2].wantView(values{ball: "ball", fixed: "fixed"})
	if m[0].notices[0].Reason != codec.NotOwner {
		t.Errorf("told %+v", m[0].notices)
	}

	for _, c := range m {
		c.leave(false)
	}
	r.run(1)
	heir := r.members(1)[0]
	if e := heir.entries[ball]; e.Owner != heir.id || len(heir.entries) != 1 {
		t.Errorf("the next host of the empty room has %+v", heir.entries)
	}
}

func TestValuesOverTheQuotaWaitAndAreReplaced(t *testing.T) {
	r := newRig(t, func(c *room.Config) { c.Limits.FanOut = backpressure.Rate{PerSecond: 5000, Burst: 100} })
	m := r.members(2)
	m[0].fill(100, "first", nil)
	r.run(1)
	m[0].fill(100, "final", nil)
	r.run(25)
	if m[1].valuesSent > 110 || m[1].view()[m[0].key(0)] != "final" || m[1].view()[m[0].key(99)] != "final" {
		t.Errorf("%d values were sent, and it has %v", m[1].valuesSent, m[1].view())
	}
}

func TestLimitsOfState(t *testing.T) {
	for want, limit := range map[codec.Reason]func(*room.Limits){
		codec.StateLimit:  func(l *room.Limits) { l.StateBytes = 64 << 10 },
		codec.OutOfMemory: func(l *room.Limits) { l.Memory = 64 << 10 },
	} {
		r := newRig(t, func(c *room.Config) { limit(c.Limits) })
		m := r.members(2)
		m[0].fill(100, fmt.Sprintf("%1000s", ""), nil)
		m[1].fill(1, "small", nil)
		r.run(1)
		if got := len(m[1].view()); got < 30 || got > 32 || m[0].notices[0].Reason != want || len(m[1].notices) > 0 {
			t.Errorf("%s: %d entries were taken; told %+v and %+v", want, got, m[0].notices[0], m[1].notices)
		}
	}
}

func TestLimitsOfSubscriptions(t *testing.T) {
	r := newRig(t, func(c *room.Config) { c.Limits.Groups = 2 })
	m := r.members(2)
	r.want(m[1].subscribe(1, 2, 3), codec.GroupLimit)
	for group := range 20 {
		m[0].write(m[0].key(group), "value", &codec.StateOptions{Group: codec.Group(group)})
	}
	r.run(1)
	for group := range codec.Group(9) {
		r.want(m[1].subscribe(1+group), nil)
		r.want(m[1].unsubscribe(1+group), nil)
	}
	r.want(m[1].subscribe(10), codec.RateLimited)
	r.run(1)
	r.want(m[1].subscribe(10), nil)
	r.run(1)
	m[1].wantView(values{m[0].key(0): "value", m[0].key(10): "value"})
}

func TestEntriesThatGoToAndFroCostASlowMemberOneRemovalEach(t *testing.T) {
	const keys = 100
	r := newRig(t, nil)
	m := r.members(3)
	for _, c := range m {
		r.want(c.subscribe(1), nil)
	}
	m[2].Allowance = 20
	for tick := range 200 {
		m[0].fill(keys, "value", &codec.StateOptions{Group: codec.Group(1 + tick%3)})
		if tick == 50 {
			m[1].write(m[1].key(0), "beside them", nil)
		}
		r.run(1)
	}
	if backlog, _ := m[2].Queue.Backlog(r.now); backlog > 8*3*keys || m[2].view()[m[1].key(0)] == "" {
		t.Errorf("a backlog of %d bytes, and it has %v", backlog, m[2].view())
	}
}

func TestMemberWhoMissedADeletionLearnsThatItOwnsTheEntryAgain(t *testing.T) {
	r := newRig(t, nil)
	m := r.members(2)
	id := m[0].key(0)
	m[0].write(id, "first", nil)
	r.want(m[0].askAbout(codec.OpGiveState, id, m[1].id), nil)
	r.run(2)
	m[0].Stalled = true
	r.want(m[1].askAbout(codec.OpDeleteState, id, 0), nil)
	r.run(1)
	m[0].write(id, "second", nil)
	r.run(1)
	m[0].Stalled = false
	r.run(1)
	m[0].wantView(values{})
}

func TestJoinGoesOnAmongControlMessagesWhileMemoryIsShort(t *testing.T) {
	r := newRig(t, func(c *room.Config) { c.Limits.Memory = 1 << 20 })
	m := r.members(1)
	m[0].fill(200, fmt.Sprintf("%100s", ""), nil)
	r.run(1)
	r.limits.Buffered.Add(800 << 10)
	defer r.limits.Buffered.Add(-800 << 10)
	joiner := r.arrive(nil)
	for tick := range 20 {
		r.want(m[0].ask(codec.Control{Op: codec.OpSetMember, Properties: codec.Properties{"score": fmt.Sprint(tick)}}), nil)
		r.run(1)
	}
	if !joiner.Queue.Live() {
		t.Errorf("it has %d entries, and is not synced", len(joiner.view()))
	}
}

func TestRemovalsThatWaitForAPartingAreNotAllReadAtOnce(t *testing.T) {
	r := newRig(t, nil)
	m := r.members(3)
	r.want(m[2].subscribe(1), nil)
	m[0].fill(1000, "value", &codec.StateOptions{Group: 1, Keep: true})
	r.run(2)
	m[2].Stalled = true
	m[0].leave(false)
	r.run(2)
	r.want(m[2].unsubscribe(1), nil)
	m[2].Stalled = false
	m[2].Flush(r.now)
	if backlog, _ := m[2].Queue.Backlog(r.now); backlog > 8*300 {
		t.Errorf("a backlog of %d bytes", backlog)
	}
	r.run(3)
	m[2].wantView(values{})
}

// recordless stands for a client that does not remember who owns an entry.
type recordless struct{}

func (recordless) NeedsRemovals() bool { return true }

func TestLeaversEntriesAreNamedOnlyToThoseWhoKeepNoRecord(t *testing.T) {
	r := newRig(t, nil)
	m := r.members(2)
	r.profileData = recordless{}
	browser := r.members(1)[0]
	m[0].write(m[0].key(0), "seen", nil)
	m[0].write(m[0].key(1), "unseen", &codec.StateOptions{Group: 5})
	m[0].write(m[0].key(2), "kept", &codec.StateOptions{Keep: true})
	r.run(2)
	m[0].leave(false)
	r.run(2)
	if want := []codec.StateID{m[0].key(0)}; !slices.Equal(browser.removalsSent, want) || len(m[1].removalsSent) > 0 {
		t.Errorf("sent the removals %v and %v, want %v and none", browser.removalsSent, m[1].removalsSent, want)
	}
}

func TestOwnerIsSentARemovalOnlyOfWhatItWasSent(t *testing.T) {
	r := newRig(t, nil)
	m := r.members(2)
	m[0].fill(2, "value", nil)
	r.run(1)
	r.want(m[0].askAbout(codec.OpGiveState, m[0].key(1), m[1].id), nil)
	r.run(1)
	r.want(m[0].askAbout(codec.OpDeleteState, m[0].key(0), 0), nil)
	r.run(1)
	r.want(m[1].askAbout(codec.OpDeleteState, m[0].key(1), 0), nil)
	r.run(1)
	if want := []codec.StateID{m[0].key(1)}; !slices.Equal(m[0].removalsSent, want) || len(m[1].removalsSent) != 2 {
		t.Errorf("sent the creator the removals %v, want %v; and the other %v, want both", m[0].removalsSent, want, m[1].removalsSent)
	}
}
