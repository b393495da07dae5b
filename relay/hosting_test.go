package relay

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/netsim"
	"github.com/tickrelay/tickrelay/internal/player"
)

func kickOf(member codec.MemberID, ban bool) *codec.Control {
	return &codec.Control{Op: codec.OpKick, Member: member, Ban: ban, Detail: "cheating"}
}

func TestHostsFollowInTheSameOrderForEveryone(t *testing.T) {
	w := newWorld(t, 1, Config{})
	lossy := netsim.Conditions{Loss: 0.1, Delay: 20 * time.Millisecond, Jitter: 20 * time.Millisecond}
	m := w.members("x", 5, lossy)
	code := m[0].Room().Info.Code
	m[0].must(leaveRequest())
	m[1].setLink(netsim.Conditions{Loss: 1})
	w.run(5 * time.Second)
	wantSame(t, "the silent host is away", m[4].Room().Members[2].Away, true)
	m[1].setLink(lossy)
	w.run(5 * time.Second)
	wantSame(t, "it is still away", m[4].Room().Members[2].Away, false)
	m[1].mustBeRefused(&codec.Control{Op: codec.OpSetHost, Member: 2}, codec.NotHost)
	m[2].mustBeRefused(&codec.Control{Op: codec.OpSetHost, Member: 1}, codec.MemberNotFound)
	m[2].must(&codec.Control{Op: codec.OpSetHost, Member: 5})
	w.run(2 * time.Second)
	for _, c := range m[1:] {
		var hosts []codec.MemberID
		for _, e := range c.eventsOf(player.HostChanged) {
			hosts = append(hosts, e.From)
		}
		if !slices.Equal(hosts, []codec.MemberID{2, 3, 5}) {
			t.Errorf("%s saw the hosts %v", c.name, hosts)
		}
	}
	wantSame(t, "host for a joiner", w.guest().enters(&codec.Control{Op: codec.OpJoin, Code: code}).Room().Host, 5)
}

func TestKickingAndClosingStopTrafficAndSayWhy(t *testing.T) {
	for reason, end := range map[codec.Reason]func(*world, *virtualClient){
		codec.Kicked: func(_ *world, host *virtualClient) { host.ask(kickOf(2, false)) },
		"match_over": func(w *world, _ *virtualClient) { w.server.Room("", "x").Close("match_over") },
	} {
		w := newWorld(t, 1, Config{})
		m := w.members("x", 3, goodLink)
		w.every(5*time.Millisecond, func() {
			for _, c := range m {
				_ = c.Send(&codec.Message{Data: make([]byte, 200), Mode: codec.Ordered}) // fails once it is out
				_ = c.SetState(codec.StateID{Origin: c.id()}, numbered(int(w.now), 200), nil)
				c.flush()
			}
		})
		w.run(time.Second)
		// The member does not hear of it at first, and goes on sending.
		m[1].down.Set(netsim.Conditions{Loss: 1})
		end(w, m[0])
		w.run(200 * time.Millisecond)
		if reason == codec.Kicked {
			m[2].wantLast(player.MemberLeft, reason)
		}
		m[2].events = nil
		w.run(500 * time.Millisecond)
		m[1].down.Set(goodLink)
		w.run(2 * time.Second)
		if left := m[1].wantLast(player.Left, reason); reason == codec.Kicked {
			wantSame(t, "detail", left.Detail, "cheating")
		}
		wantSame(t, "the last event", m[1].events[len(m[1].events)-1].Type, player.Left)
		wantSame(t, "it is still heard", slices.ContainsFunc(m[2].events, func(e player.Event) bool { return e.From == 2 }), false)
		before := m[1].Stats(w.now).BytesReceived
		w.run(2 * time.Second)
		if got := m[1].Stats(w.now).BytesReceived - before; got > 400 {
			t.Errorf("%s: %d bytes in 2 s are more than keepalives", reason, got)
		}
		m[1].enters(joinNamed("x"))
	}
}

func TestOnlyTheHostKicks(t *testing.T) {
	m := newWorld(t, 1, Config{}).members("x", 2, goodLink)
	m[1].mustBeRefused(kickOf(1, false), codec.NotHost)
	m[0].mustBeRefused(kickOf(9, false), codec.MemberNotFound)
	m[0].mustBeRefused(kickOf(0, true), codec.MemberNotFound)
}

func TestTheHostDoesNotRuleAServersRoom(t *testing.T) {
	w := newWorld(t, 1, Config{})
	_, err := w.server.CreateRoom(RoomSpec{Name: "x"})
	wantNoError(t, err)
	host := w.members("x", 2, goodLink)[0]
	host.mustBeRefused(kickOf(2, true), codec.NotHost)
	host.mustBeRefused(&codec.Control{Op: codec.OpConfigure, Change: &codec.RoomChange{Locked: new(true)}}, codec.NotHost)
	host.must(&codec.Control{Op: codec.OpSetHost, Member: 2})
}

func tokenIsUser(_ context.Context, request *ConnectRequest) error {
	request.User = request.Token
	return nil
}

func TestBansGoByUserOrElseByAddress(t *testing.T) {
	w := newWorld(t, 1, Config{Hooks: Hooks{OnConnect: tokenIsUser}})
	host := w.guest().enters(joinNamed("x"))
	eve, anonymous := w.guestAs(codec.Control{Token: "eve"}).enters(joinNamed("x")), w.guestAt("203.0.113.5:1").enters(joinNamed("x"))
	host.must(kickOf(eve.id(), true))
	host.must(kickOf(anonymous.id(), true))
	w.run(time.Second)
	eve.wantLast(player.Left, codec.Banned)
	w.guestAs(codec.Control{Token: "eve"}).mustBeRefused(joinNamed("x"), codec.Banned)
	w.guestAt(eve.address.Addr().String() + ":2").enters(joinNamed("x"))
	w.guestAt("203.0.113.5:2").mustBeRefused(joinNamed("x"), codec.Banned)
	if eve.enters(quickMatchOf(0, nil)).Room().Info.Name == "x" {
		t.Error("a quick match undid a ban")
	}
}
