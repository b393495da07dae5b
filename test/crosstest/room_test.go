package crosstest

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tickrelay/tickrelay/relay"
)

func TestRoomsAndProperties(t *testing.T) { eachKind(t, roomsAndProperties) }

func roomsAndProperties(t *testing.T, k kind) {
	v := startVenue(t, k, relay.Config{})
	host := enter(t, k, v.address(k), "Zoë", "cave 2 sesame 3 map=ice team=red")
	guest := enter(t, k, v.address(k), "b", "hall")
	guest.ask("room_not_found", "join nowhere 1")
	guest.ask("wrong_password", "join cave")
	guest.must("send 3 0 - 1")
	guest.wait("message 1 3 0 -")
	cursor, ok := strings.CutPrefix(guest.ask("ok", "list - - 1"), "cave/1;")
	if rest := guest.ask("ok", "list - %s", cursor); !ok || rest != "hall/1;" {
		t.Errorf("pages %q and %q", cursor, rest)
	}
	guest.ask("ok", "join - 0 sesame 0 - - %s", host.do("code"))
	guest.wait("left left")
	guest.wait("member_joined 1 Zoë team=red")

	guest.ask("conflict", "set_room map=lava map=sand")
	guest.ask("ok", "set_room map=,mode=duel map=ice")
	host.wait("room_changed 2 map=,mode=duel")
	host.ask("ok", "set_member 2 team=blue")
	guest.wait("member_changed 2 team=blue")
	guest.ask("not_host", "configure 1")
	guest.ask("already_in_room", "join cave 0 sesame")
	host.ask("ok", "configure 1")
	guest.wait("room_changed 1 -")
	host.ask("ok", "configure 0 4") // the capacity alone
	guest.wait("room_changed 1 -")
	guest.expect("cave 2 1 4 1 [mode=duel] 1:Zoë[team=red] 2:b[team=blue]", "room")

	host.ask("ok", "kick 2 bye")
	guest.wait("left kicked bye")
	guest.expect("-", "room")
	guest.expect("not_in_room", "send 0 0")
	host.ask("ok", "configure 0")
	guest.ask("ok", "join - 3 - 0 - - - mode=race")
	if page := host.ask("ok", "list mode=race"); !strings.HasSuffix(page, "/1;") || strings.Count(page, ";") != 1 {
		t.Errorf("a quick match made %q", page)
	}
	guest.ask("ok", "join cave 0 sesame")
	host.ask("ok", "ban 3")
	guest.wait("left banned")
	guest.ask("banned", "join cave 0 sesame")
}

func TestTargets(t *testing.T) { eachKind(t, messageTargets) }

func messageTargets(t *testing.T, k kind) {
	v := startVenue(t, k, relay.Config{})
	var members []*puppet
	for range 3 {
		members = append(members, enter(t, k, v.address(k), "a", "room"))
	}
	members[2].ask("ok", "subscribe 300")
	targets := []string{"0", "2", "3 300", "4 0 1 3", "4 0 0 1 2", "5 0 0 3", "1"}
	for _, target := range targets {
		members[1].must("send 3 0 %s %s", data("%s", target), target)
	}
	for i, numbers := range [][]int{{0, 1, 4, 5, 6}, {4, 6}, {0, 2, 3, 6}} {
		var want []string
		for _, n := range numbers {
			want = append(want, data("%s", targets[n]))
		}
		members[i].wait("message 2 3 0 %s", data("1"))
		if got := members[i].events("message 2 3 0"); !slices.Equal(got, want) {
			t.Errorf("member %d got %v, want %v", i+1, got, want)
		}
	}
}

func TestStateOwnership(t *testing.T) { eachKind(t, stateOwnership) }

func stateOwnership(t *testing.T, k kind) {
	v := startVenue(t, k, relay.Config{MaxStateSize: 8 << 10})
	address, _ := v.disturbed(t, k, badLink, 1)
	a := enter(t, k, address, "a", "room")
	b := enter(t, k, v.address(k), "b", "room")

	// Were a deletion overtaken by the next write, or the write by an earlier one, the last value would differ.
	for n := range 10 {
		a.must("state 1 %s", data("doomed"))
		a.do("delete 1 1")
		a.must("state 1 %s", data("%d", n))
	}
	a.must("state 2 %s", noise(1, 8<<10))
	a.ask("ok", "give 1 1 2")
	b.wait("state 1 1 2 %s", data("9"))
	b.wait("state 1 2 1 %s", noise(1, 8<<10))
	a.must("write 1 1 %s", data("not mine"))
	a.wait("notice not_owner 1 1")

	a.must("write 1 3 %s 7 0 1", data("replaced, but its options hold"))
	a.must("write 1 3 %s", data("flag"))
	b.ask("ok", "subscribe 7")
	b.wait("state 1 3 1 %s", data("flag"))
	b.ask("ok", "unsubscribe 7")
	b.wait("removed 1 3 1")
	b.ask("ok", "subscribe 7")
	b.ask("conflict", "claim 1 3 9")
	b.ask("ok", "claim 1 3 1")
	b.must("write 1 3 %s 0 0 1", data("in every group"))
	b.ask("ok", "unsubscribe 7")
	a.wait("state 1 3 2 %s", data("in every group"))
	a.ask("ok", "claim 1 3 2")
	a.must("write 1 3 %s", data("its old options stay forgotten"))
	b.wait("state 1 3 1 %s", data("its old options stay forgotten"))

	a.must("write 1 4 %s 0 1", data("kept"))
	a.ask("ok", "leave")
	b.wait("removed 1 2 0")
	b.wait("state 1 4 2 %s", data("kept"))
	if b.events("removed 1 4") != nil {
		t.Error("a kept entry was removed")
	}
}

func TestClockEchoAndLimits(t *testing.T) { eachKind(t, clockEchoAndLimits) }

func clockEchoAndLimits(t *testing.T, k kind) {
	v := startVenue(t, k, relay.Config{MaxReliableSize: 5000, TickRate: 30})
	reference := enter(t, goKind, v.udp, "go", "room")
	p := enter(t, k, v.address(k), "a", "room")
	if rtt, _ := strconv.Atoi(p.ask("ok", "echo 1200")); rtt <= 0 {
		t.Errorf("echo took %d µs", rtt)
	}
	p.expect("message_too_large", "send 2 0 %s", noise(1, 5001))
	p.expect("message_too_large", "state 0 %s", noise(1, 1025))
	var r readings
	p.until("clock within 30 ms of the Go client's, after a second", func() bool {
		r = p.readings()
		other := reference.readings().time
		return other > 1e6 && max(other-r.time, r.time-other) < 30e3
	})
	if r.tick != r.time*30/1e6 || r.nextSendTick <= r.tick || r.rtt <= 0 || r.reliableLimit != 5000 {
		t.Errorf("%+v", r)
	}
}
