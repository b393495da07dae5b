package relay

import (
	"slices"
	"testing"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/player"
)

func groupRequest(op codec.Op, groups ...codec.Group) *codec.Control {
	return &codec.Control{Op: op, Groups: groups}
}

func TestEachTargetReachesItsMembersInEveryMode(t *testing.T) {
	type ids = []codec.MemberID
	w := newWorld(t, 1, Config{})
	m := w.members("x", 4, goodLink)
	m[1].must(groupRequest(codec.OpSubscribe, 5))
	m[3].must(groupRequest(codec.OpSubscribe, 5, 5))
	for _, test := range []struct {
		from int
		to   codec.Target
		want ids
	}{
		{2, codec.Target{}, ids{1, 3, 4}},
		{2, codec.Target{Audience: codec.Everyone}, ids{1, 2, 3, 4}},
		{2, codec.Target{Audience: codec.Host}, ids{1}},
		{1, codec.Target{Audience: codec.Host}, ids{1}},
		{2, codec.Target{Audience: codec.Listed, Members: ids{4, 2, 4, 99}}, ids{2, 4}},
		{2, codec.Target{Audience: codec.Listed}, nil},
		{2, codec.Target{Audience: codec.AllExcept, Members: ids{3}}, ids{1, 4}},
		{2, codec.Target{Audience: codec.InGroup, Group: 5}, ids{4}},
		{1, codec.Target{Audience: codec.InGroup, Group: 5}, ids{2, 4}},
		{1, codec.Target{Audience: codec.InGroup, Group: 6}, nil},
	} {
		for mode := codec.Unreliable; mode <= codec.Ordered; mode++ {
			m[test.from-1].send(codec.Message{Mode: mode, To: test.to})
			w.run(200 * time.Millisecond)
			var got ids
			for _, c := range m {
				got, c.events = append(got, slices.Repeat(ids{c.id()}, len(c.texts()))...), nil
			}
			if !slices.Equal(got, test.want) {
				t.Errorf("%s from %d to %+v reached %v, want %v", mode, test.from, test.to, got, test.want)
			}
		}
	}
}

func TestOrderHoldsAcrossTargets(t *testing.T) {
	w := newWorld(t, 1, Config{})
	m := w.members("x", 2, terribleLink)
	var want []string
	for i := range 200 {
		want = append(want, string(numbered(i, 8)))
		to := codec.Target{Audience: codec.Audience(w.random.IntN(int(codec.Listed) + 1))}
		if to.Audience == codec.Listed {
			to.Members = []codec.MemberID{1}
		}
		wantNoError(t, m[1].Send(&codec.Message{Data: numbered(i, 8), Mode: codec.Ordered, To: to}))
	}
	m[1].flush()
	w.run(10 * time.Second)
	m[0].wantTexts(want...)
}

func TestAWhisperWithoutItsAudienceIsRefusedAndNotBroadcast(t *testing.T) {
	w := newWorld(t, 1, Config{})
	c := w.members("x", 1, goodLink)[0]
	for _, to := range []codec.Target{{Members: []codec.MemberID{2}}, {Group: 5}, {Audience: codec.Listed, Group: 5}} {
		wantReason(t, c.Send(&codec.Message{To: to}), codec.BadRequest)
		wantReason(t, w.server.Room("", "x").Send(codec.Message{To: to}), codec.BadRequest)
	}
}

func TestGroupsBringStateIntoViewAndTakeItOut(t *testing.T) {
	w := newWorld(t, 1, Config{})
	m, id := w.members("x", 2, goodLink), codec.StateID{Origin: 1}
	wantHidden := func(times int) {
		t.Helper()
		removed := m[1].eventsOf(player.StateRemoved)
		if len(m[1].view()) != 0 || len(removed) != times || !removed[times-1].Hidden {
			t.Fatalf("view %v after %+v", m[1].view(), removed)
		}
	}
	m[0].writes(id, "north", &codec.StateOptions{Group: 1})
	wantSame(t, "entries before subscribing", len(m[1].view()), 0)
	m[1].must(groupRequest(codec.OpSubscribe, 1))
	w.run(time.Second)
	m[1].wantEntry(id, "north", 1)
	m[0].writes(id, "south", &codec.StateOptions{Group: 2})
	wantHidden(1)
	m[1].must(groupRequest(codec.OpSubscribe, 2))
	w.run(time.Second)
	m[1].wantEntry(id, "south", 1)
	m[1].must(groupRequest(codec.OpUnsubscribe, 2))
	m[0].writes(id, "further south", nil)
	wantHidden(2)
}

func TestANewcomerGetsNothingMeantForAMemberWhoLeft(t *testing.T) {
	w := newWorld(t, 1, Config{TickRate: 2})
	first := w.guest().enters(joinWith("x", codec.RoomOptions{Capacity: 33})) // in a full room it would wait for the tick
	others, newcomer := w.members("x", 31, goodLink), w.guest()
	first.must(groupRequest(codec.OpSubscribe, 1))
	w.run(w.server.Room("", "x").logic().NextTick(w.now) - w.now)
	began := w.now
	for _, c := range others {
		c.send(codec.Message{Mode: codec.Ordered, To: codec.Target{Audience: codec.Listed, Members: []codec.MemberID{1}}})
		c.send(codec.Message{To: codec.Target{Audience: codec.Listed, Members: []codec.MemberID{1}}})
		c.send(codec.Message{Mode: codec.Reliable, To: codec.Target{Audience: codec.InGroup, Group: 1}})
	}
	first.must(leaveRequest())
	newcomer.must(joinNamed("x"))
	if w.now-began >= 500*time.Millisecond {
		t.Fatalf("the change took %v, more than a tick", w.now-began)
	}
	w.run(3 * time.Second)
	newcomer.wantTexts()
	wantSame(t, "its ID", newcomer.id(), 33)
}
