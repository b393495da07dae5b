package room_test

import (
	"maps"
	"strings"
	"testing"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/room"
)

func TestJoinerGetsTheRoomAsItWasAndThenEachChange(t *testing.T) {
	r := newRig(t, nil)
	r.want(r.WriteState(r.now, &codec.State{Data: []byte("map")}), nil)
	m := r.members(2)
	joiner := r.arrive(nil)
	r.want(m[1].ask(codec.Control{Op: codec.OpSetMember, Properties: codec.Properties{"team": "red"}}), nil)
	m[0].say("bye")
	m[0].leave(false)
	second := r.arrive(nil)
	r.run(3)
	joiner.wantHistory("joined 3", "member_joined 1", "member_joined 2", "member_changed 2", "host_changed 2", "member_joined 4", "synced 0", "bye", "member_left 1")
	for _, c := range []*client{joiner, second} {
		if c.wantView(values{{}: "map"}); c.roster[2]["team"] != "red" || len(c.roster) != 3 {
			t.Errorf("member %d has the roster %v", c.id, c.roster)
		}
	}
}

func TestStormOfJoinsKeepsEachIntroductionOnce(t *testing.T) {
	const members, size = 200, 1500
	r := newRig(t, nil)
	for range members {
		r.arrive(codec.Properties{"skin": strings.Repeat("x", size)}).Allowance = 0
	}
	r.run(1)
	// Each has its introduction and its own "joined", and a few items in its queue.
	if each := r.buffered() / members; each > 8*size {
		t.Errorf("%d bytes for each member", each)
	}
	for _, c := range r.clients {
		c.Allowance = 64 << 10
	}
	r.run(10)
	for _, c := range r.clients {
		if !maps.EqualFunc(c.roster, r.clients[0].roster, maps.Equal) || len(c.roster) != members || !c.Queue.Live() {
			t.Fatalf("member %d knows %d members", c.id, len(c.roster))
		}
	}
	if r.buffered() != 0 {
		t.Errorf("%d bytes are left on the meter", r.buffered())
	}
}

func TestHostPassesToTheLongestStandingMemberWhoIsThere(t *testing.T) {
	var left []codec.MemberID
	r := newRig(t, func(c *room.Config) {
		c.OnLeft = func(m *room.Member, _ codec.Reason) { left = append(left, m.ID()) }
	})
	m := r.members(4)
	r.SetAway(r.now, m[1].member, true)
	m[0].leave(false)
	r.want(m[3].ask(codec.Control{Op: codec.OpSetHost, Member: 4}), codec.NotHost)
	r.want(m[2].ask(codec.Control{Op: codec.OpSetHost, Member: 1}), codec.MemberNotFound)
	r.want(m[2].ask(codec.Control{Op: codec.OpSetHost, Member: 4}), nil)
	r.SetAway(r.now, m[1].member, false)
	r.run(1)
	m[3].wantHistory("member_away 2", "host_changed 3", "host_changed 4", "member_back 2", "member_left 1")
	if len(left) != 1 || left[0] != 1 || r.Member(1) != nil {
		t.Errorf("OnLeft saw %v", left)
	}
}

func TestProperties(t *testing.T) {
	r := newRig(t, func(c *room.Config) { c.Properties = codec.Properties{"round": "1"} })
	m := r.members(2)
	set := func(changes, expect codec.Properties) error {
		return m[1].ask(codec.Control{Op: codec.OpSetRoom, Properties: changes, Expect: expect})
	}
	r.want(set(codec.Properties{"round": "2"}, codec.Properties{"round": "0"}), codec.Conflict)
	r.want(set(codec.Properties{"round": "1"}, nil), nil) // no change, and no news
	r.want(set(codec.Properties{"round": "2"}, codec.Properties{"round": "1"}), nil)
	r.want(set(codec.Properties{"": "x"}, nil), codec.PropertyLimit)
	r.want(set(codec.Properties{"x": "\xff"}, nil), codec.BadRequest)
	r.want(set(codec.Properties{"x": strings.Repeat("x", 16<<10)}, nil), codec.PropertyLimit)
	r.want(m[1].ask(codec.Control{Op: codec.OpSetMember, Member: 1, Properties: codec.Properties{"x": "y"}}), codec.NotHost)
	r.want(m[0].ask(codec.Control{Op: codec.OpSetMember, Member: 2, Properties: codec.Properties{"x": "y"}}), nil)
	r.want(m[0].ask(codec.Control{Op: "dance"}), codec.BadRequest)
	r.Reconfigure(r.now, r.Relay(), codec.RoomInfo{Capacity: 4})
	r.run(1)
	m[0].wantHistory("room_changed 2", "member_changed 2", "room_changed 0")
	if r.Properties()["round"] != "2" || m[1].member.Profile().Properties["x"] != "y" {
		t.Errorf("the room has %v, and the member %v", r.Properties(), m[1].member.Profile())
	}
}

func TestRingPassesDatagramsOnInOrder(t *testing.T) {
	var ring room.Ring[string]
	for _, tag := range []string{"a", "b", "c"} {
		ring.Push(tag, []byte("."), 100)
	}
	got := ""
	if more := ring.Drain(func(tag *string, data []byte) { got += *tag + string(data) }); more || got != "a.b." {
		t.Errorf("got %q", got)
	}
}

func TestQueueMayBeFlushedBetweenTheRoomsLeaveAndItsOwn(t *testing.T) {
	r := newRig(t, nil)
	c := r.arrive(nil)
	c.left = true
	r.Leave(r.now, c.member, codec.Left)
	r.run(1)
	c.wantHistory("joined 1", "synced 0")
}
