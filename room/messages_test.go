package room_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tickrelay/tickrelay/backpressure"
	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/room"
)

// Members stall, leave with their backlogs, and are replaced in their seats, while ticks come in slices.
func TestEachAudienceGetsItsOrderedMessagesOnceAndInOrder(t *testing.T) {
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		var r *rig
		owed := map[*client][]string{}
		r = newRig(t, func(c *room.Config) {
			c.OnMessage = func(from *room.Member, m *codec.Message) bool {
				for _, c := range r.clients {
					if !c.left && isFor(c, from.ID(), r.Host(), m.To) {
						owed[c] = append(owed[c], string(m.Data))
					}
				}
				return true
			}
		})
		r.SetSlice(10 + random.IntN(2000))
		present := slices.Clone(r.members(14))
		for _, c := range present {
			r.want(c.subscribe(codec.Group(1+c.id%2)), nil)
		}
		for n := range 3000 {
			i := random.IntN(len(present))
			switch c, roll := present[i], random.IntN(200); {
			case roll < 4:
				c.Stalled = roll > 0
			case roll < 5:
				r.Flush(r.now)
				c.leave(true)
				present[i] = r.arrive(nil)
				r.run(3)
				r.want(present[i].subscribe(codec.Group(1+present[i].id%2)), nil)
			case roll < 30:
				r.now += period / 2
				r.Step(r.now)
				r.exchange()
			default:
				c.send(codec.Message{Data: fmt.Appendf(nil, "#%03d %d", c.id, n), Mode: codec.Ordered, To: randomTarget(random, present)})
			}
		}
		for _, c := range r.clients {
			c.Stalled = false
		}
		r.run(5)
		for _, c := range r.clients {
			c.history = slices.DeleteFunc(c.history, func(line string) bool { return line[0] != '#' })
			bySender := func(a, b string) int { return strings.Compare(a[:4], b[:4]) }
			slices.SortStableFunc(c.history, bySender)
			slices.SortStableFunc(owed[c], bySender)
			c.wantHistory(owed[c]...)
		}
	}
}

func randomTarget(random *rand.Rand, present []*client) codec.Target {
	to := codec.Target{Audience: codec.Audience(random.IntN(6))}
	switch to.Audience {
	case codec.InGroup:
		to.Group = codec.Group(1 + random.IntN(2))
	case codec.Listed, codec.AllExcept:
		for range random.IntN(12) {
			to.Members = append(to.Members, present[random.IntN(len(present))].id)
		}
	}
	return to
}

func isFor(c *client, sender, host codec.MemberID, to codec.Target) bool {
	switch to.Audience {
	case codec.Everyone:
		return true
	case codec.Host:
		return c.id == host
	case codec.InGroup:
		return c.id != sender && to.Group == codec.Group(1+c.id%2)
	case codec.Listed:
		return slices.Contains(to.Members, c.id)
	}
	return c.id != sender && !slices.Contains(to.Members, c.id)
}

func TestBacklogsTakeMemoryByTheMessageAndNotByThePair(t *testing.T) {
	const members, each = 96, 40
	everyOther := func(m []*client, _ int) (to codec.Target) {
		for i := 0; i < len(m); i += 2 {
			to.Members = append(to.Members, m[i].id)
		}
		return to
	}
	for name, test := range map[string]struct {
		audience codec.Audience
		list     func(m []*client, sender int) codec.Target
	}{
		"the others": {codec.Others, func([]*client, int) codec.Target { return codec.Target{} }},
		"all but one": {codec.AllExcept, func(m []*client, i int) codec.Target {
			return codec.Target{Members: []codec.MemberID{m[(i+1)%len(m)].id}}
		}},
		"all but half": {codec.AllExcept, everyOther},
		"half":         {codec.Listed, everyOther},
	} {
		r := newRig(t, nil)
		m := r.members(members)
		for i, c := range m {
			c.Stalled = true
			to := test.list(m, i)
			to.Audience = test.audience
			for range each {
				c.send(codec.Message{Data: make([]byte, 32), Mode: codec.Ordered, To: to})
				if i%8 == 0 {
					r.run(1)
				}
			}
		}
		r.run(1)
		// One pointer for each recipient would be more than this.
		if perMessage := r.buffered() / (members * each); perMessage > 8*members {
			t.Errorf("%s: %d bytes for each message of 32", name, perMessage)
		}
	}
}

func TestHookMayChangeTheChannelOfAHeldMessage(t *testing.T) {
	r := newRig(t, func(c *room.Config) {
		c.Limits.Messages = backpressure.Rate{PerSecond: 50, Burst: 1}
		next := uint8(0)
		c.OnMessage = func(_ *room.Member, m *codec.Message) bool {
			next++
			m.Channel = next
			return true
		}
	})
	m := r.members(2)
	var want []string
	for n := range 20 {
		want = append(want, fmt.Sprint(n))
		m[0].say(want[n])
	}
	r.run(30)
	m[1].wantHistory(want...)
	if m[0].member.Waiting() != 0 {
		t.Errorf("%d bytes still wait", m[0].member.Waiting())
	}
}

func TestHeavyTickIsDoneInSlicesAndCountedOnce(t *testing.T) {
	r := newRig(t, nil)
	m := r.members(16)
	for _, c := range m {
		c.fill(1024, "value", nil)
	}
	r.TakeCounts()
	steps := r.run(1)
	if counts := r.TakeCounts(); steps < 3 || counts.Ticks != 1 || len(m[0].view()) != 15*1024 {
		t.Errorf("%d steps and %d ticks brought %d entries", steps, counts.Ticks, len(m[0].view()))
	}
}

func TestSlowReceiverHoldsBackBulkButNotChatAndIsBlamed(t *testing.T) {
	r := newRig(t, nil)
	m := r.members(3)
	m[2].Allowance = 100
	for range 60 {
		m[0].send(codec.Message{Data: make([]byte, 4000), Mode: codec.Ordered, Channel: 1})
	}
	r.run(1)
	m[1].history = nil
	m[0].say("chat")
	r.run(1)
	m[1].wantHistory("chat")
	r.run(int(11 * time.Second / period))
	if m[0].member.Waiting() == 0 || !m[2].member.HoldsBackOthers() || m[1].member.HoldsBackOthers() {
		t.Fatalf("%d bytes wait, and the slow member is blamed: %v", m[0].member.Waiting(), m[2].member.HoldsBackOthers())
	}
	m[2].leave(false)
	r.run(2)
	if m[0].member.Waiting() != 0 || m[0].credit < 59*4000 {
		t.Errorf("%d bytes wait, and %d were given back as credit", m[0].member.Waiting(), m[0].credit)
	}
}

func TestLargeMessageHoldsUpOnlyItsSenderAndItsParting(t *testing.T) {
	r := newRig(t, nil)
	m := r.members(4)
	m[3].Allowance = 2000
	m[0].say(fmt.Sprintf("%-20000s", "a large message"))
	m[0].say("after it")
	r.run(1)
	m[1].say("another's")
	m[0].leave(false)
	m[1].leave(false)
	r.run(20)
	m[3].wantHistory("host_changed 2", "host_changed 3", "another's", "member_left 2", "a large message ", "after it", "member_left 1")
}

func TestUnreliableMessagesAreDroppedAndCountedByCause(t *testing.T) {
	r := newRig(t, func(c *room.Config) {
		c.Limits.Messages = backpressure.Rate{PerSecond: 1, Burst: 3}
		c.OnMessage = func(_ *room.Member, m *codec.Message) bool { return string(m.Data) != "filtered" }
	})
	m := r.members(2)
	m[0].units = 10
	m[0].send(codec.Message{Data: []byte("newer"), Mode: codec.Sequenced})
	m[0].units = 5
	for _, text := range []string{"older", "filtered", "last", "over"} {
		m[0].send(codec.Message{Data: []byte(text), Mode: map[bool]codec.Mode{true: codec.Sequenced}[text == "older"]})
	}
	r.run(1)
	m[1].wantHistory("newer", "last")
	if c := r.TakeCounts(); c.OutOfOrder != 1 || c.Filtered != 1 || c.OverQuota != 1 || m[0].notices[0].Reason != codec.RateLimited {
		t.Errorf("counted %+v, and told %+v", c, m[0].notices)
	}
}

func TestWhatWaitsForTheTickIsChargedAndBounded(t *testing.T) {
	const limit = 1 << 20
	r := newRig(t, func(c *room.Config) { c.Limits.Memory = limit })
	m := r.members(2)
	for range 4000 {
		m[0].send(codec.Message{Data: make([]byte, 1000)})
	}
	m[1].send(codec.Message{Data: []byte("a light sender")})
	if r.buffered() < limit || r.buffered() > limit+8<<10 {
		t.Errorf("%d bytes are charged", r.buffered())
	}
	r.run(1)
	m[0].wantHistory("a light sender")
	if m[0].notices[0].Reason != codec.OutOfMemory {
		t.Errorf("told %+v", m[0].notices[0])
	}
}

func TestBreachesOfTheProtocol(t *testing.T) {
	r := newRig(t, nil)
	c := r.members(1)[0]
	r.want(r.Receive(r.now, c.member, codec.KindCredit, true, 1, []byte{0}), codec.ProtocolError)
	r.want(r.Receive(r.now, c.member, codec.KindMessages, true, 1, []byte{0, 9}), codec.ProtocolError)
	r.want(c.trySend(codec.Message{Data: make([]byte, 17<<10)}), codec.MessageTooLarge)
	large := codec.Message{Data: make([]byte, 1<<20), Mode: codec.Reliable}
	c.send(large)
	r.want(c.trySend(large), codec.ProtocolError) // beyond its credit
}

func TestUrgentMessageNeedsNoTickAndAnIdleRoomHasNoDeadline(t *testing.T) {
	r := newRig(t, nil)
	m := r.members(2)
	r.now += 5 * time.Millisecond
	if r.Deadline() < time.Hour || r.Step(r.now) {
		t.Fatalf("an idle room wants a step at %v", r.Deadline())
	}
	m[0].send(codec.Message{Data: []byte("now"), Urgent: true})
	if r.Deadline() > r.now || !r.Step(r.now) {
		t.Fatalf("it is %v, and the room waits until %v", r.now, r.Deadline())
	}
	r.exchange()
	m[1].wantHistory("now")
}

func TestWhatTheTickHookSendsGoesOutInThatTick(t *testing.T) {
	var r *rig
	r = newRig(t, func(c *room.Config) {
		c.OnTick = func(tick uint64) {
			r.Send(r.now, &codec.Message{Data: fmt.Append(nil, "tick ", tick), Mode: codec.Ordered})
		}
	})
	m := r.members(2)
	m[0].say("first")
	r.now += 3 * period
	r.run(1)
	m[1].wantHistory("first", "tick 7")
	if skipped := r.TakeCounts().SkippedTicks; skipped != 3 {
		t.Errorf("%d ticks counted as skipped", skipped)
	}
}

func TestLateRoomGivesASlowMemberFewerTicksEachWhole(t *testing.T) {
	const senders, size = 20, 100
	for _, late := range []bool{false, true} {
		r := newRig(t, nil)
		m := r.members(senders + 1)
		slow := m[senders]
		slow.Allowance = senders * size / 3
		whole, partial := 0, 0
		for tick := range 40 {
			for _, c := range m[:senders] {
				c.send(codec.Message{Data: make([]byte, size)})
			}
			slow.history = nil
			if late {
				r.now += period
			}
			r.run(1)
			switch got := len(slow.history); {
			case tick < 10 || got == 0:
			case got == senders:
				whole++
			default:
				partial++
			}
		}
		if late && (whole < 9 || partial > 0) || !late && (whole > 0 || partial < 29) {
			t.Errorf("late: %v; %d whole ticks and %d partial ones", late, whole, partial)
		}
	}
}

func TestLateRoomGivesAVerySlowMemberEachSenderInTurn(t *testing.T) {
	const senders, ticks = 40, 60
	r := newRig(t, nil)
	m := r.members(senders + 1)
	slow := m[senders]
	slow.Allowance = 200 // a twentieth of a tick
	for tick := range ticks {
		for _, c := range m[:senders] {
			c.send(codec.Message{Data: fmt.Appendf(nil, "%-100d", c.id)})
		}
		r.now += period
		r.run(1)
		if queued := slow.Queue.Stats().Unreliable; tick > 5 && queued > 0 {
			t.Fatalf("%d bytes of old ticks are kept", queued)
		}
	}
	heard := slices.Compact(slices.Sorted(slices.Values(slow.history)))
	if stale := int(slow.Queue.Stats().Stale); len(heard) != senders || stale+len(slow.history) != senders*ticks {
		t.Errorf("it got %d messages from %d senders, and %d were counted as dropped", len(slow.history), len(heard), stale)
	}
}
