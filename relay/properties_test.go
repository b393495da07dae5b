package relay

import (
	"errors"
	"maps"
	"testing"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/netsim"
	"github.com/tickrelay/tickrelay/internal/player"
)

func TestPropertiesReachMembersJoinersAndListings(t *testing.T) {
	w := newWorld(t, 1, Config{})
	a := w.guest().enters(joinWith("x", codec.RoomOptions{Properties: codec.Properties{"map": "dust", "phase": "lobby"}}))
	b := w.guest().enters(&codec.Control{Op: codec.OpJoin, Room: "x", Properties: codec.Properties{"skin": "red"}})
	b.must(&codec.Control{Op: codec.OpSetRoom, Properties: codec.Properties{"phase": "", "round": "1", "map": "dust"}})
	b.must(&codec.Control{Op: codec.OpSetMember, Properties: codec.Properties{"ready": "yes"}})
	b.mustBeRefused(&codec.Control{Op: codec.OpSetMember, Member: 1, Properties: codec.Properties{"team": "b"}}, codec.NotHost)
	a.must(&codec.Control{Op: codec.OpSetMember, Member: 2, Properties: codec.Properties{"team": "a"}})
	a.mustBeRefused(&codec.Control{Op: codec.OpSetMember, Member: 2, Properties: codec.Properties{"team": "c"}, Expect: codec.Properties{"team": "b"}}, codec.Conflict)
	late := w.guest().enters(joinNamed("x"))
	room, member := codec.Properties{"map": "dust", "round": "1"}, codec.Properties{"skin": "red", "ready": "yes", "team": "a"}
	for _, c := range w.clients {
		if got := c.Room(); !maps.Equal(got.Info.Properties, room) || !maps.Equal(got.Members[2].Properties, member) {
			t.Errorf("%s has %v and %v", c.name, got.Info.Properties, got.Members[2].Properties)
		}
	}
	if got := a.wantLast(player.RoomChanged, "").Properties; !maps.Equal(got, codec.Properties{"phase": "", "round": "1"}) {
		t.Errorf("the event names %v as changed", got)
	}
	wantSame(t, "rooms in round 1", len(late.must(&codec.Control{Op: codec.OpList, Filter: room}).Rooms), 1)
}

// onlyWinner has all members ask at once over lossy links, and returns the one who did not get a conflict.
func onlyWinner(w *world, members []*virtualClient, request func(*virtualClient) *codec.Control) (winner *virtualClient) {
	w.t.Helper()
	outcomes := make([]*outcome, len(members))
	for i, c := range members {
		c.setLink(netsim.Conditions{Loss: 0.1, Delay: 20 * time.Millisecond, Jitter: 20 * time.Millisecond})
		outcomes[i] = c.ask(request(c))
	}
	w.run(3 * time.Second)
	for i, o := range outcomes {
		if o.done && o.err == nil && winner == nil {
			winner = members[i]
		} else if !errors.Is(o.err, codec.Conflict) {
			w.t.Fatalf("%s: answered %v with %v, want a conflict", members[i].name, o.done, o.err)
		}
	}
	if winner == nil {
		w.t.Fatal("nobody won")
	}
	return winner
}

func TestOneOfFiftyGetsTheLoot(t *testing.T) {
	w := newWorld(t, 1, Config{})
	m := w.members("x", 50, goodLink)
	winner := onlyWinner(w, m, func(c *virtualClient) *codec.Control {
		return &codec.Control{Op: codec.OpSetRoom, Properties: codec.Properties{"loot": c.name}, Expect: codec.Properties{"loot": ""}}
	})
	for _, c := range m {
		wantSame(t, "the winner for "+c.name, c.Room().Info.Properties["loot"], winner.name)
	}
}
