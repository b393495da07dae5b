package relay

import (
	"maps"
	"testing"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/netsim"
	"github.com/tickrelay/tickrelay/internal/player"
)

func aboutEntry(op codec.Op, id codec.StateID, member codec.MemberID) *codec.Control {
	return &codec.Control{Op: op, Origin: id.Origin, Key: id.Key, Member: member}
}

// writes sets any entry, and lets the value spread.
func (c *virtualClient) writes(id codec.StateID, value string, options *codec.StateOptions) {
	c.world.t.Helper()
	if err := c.SetState(id, []byte(value), options); err != nil {
		c.world.t.Fatal(err)
	}
	c.flush()
	c.world.run(time.Second)
}

func (c *virtualClient) wantEntry(id codec.StateID, value string, owner codec.MemberID) {
	c.world.t.Helper()
	var from codec.MemberID
	for _, e := range c.eventsOf(player.State) {
		if e.ID == id {
			from = e.From
		}
	}
	if got := c.view()[id]; got != value || from != owner {
		c.world.t.Errorf("%s has %v as %q of member %d, want %q of member %d", c.name, id, got, from, value, owner)
	}
}

func TestOnlyTheOwnerWritesGivesAndDeletes(t *testing.T) {
	w := newWorld(t, 1, Config{})
	m, id := w.members("x", 3, goodLink), codec.StateID{Origin: 1, Key: 7}
	m[1].writes(id, "forged", nil)
	m[1].wantLast(player.Notice, codec.StateNotFound)
	m[0].writes(id, "mine", nil)
	m[1].writes(id, "stolen", nil)
	wantSame(t, "the refused key", m[1].wantLast(player.Notice, codec.NotOwner).Key, 7)
	m[1].mustBeRefused(aboutEntry(codec.OpDeleteState, id, 0), codec.NotOwner)
	m[1].mustBeRefused(aboutEntry(codec.OpGiveState, id, 2), codec.NotOwner)
	m[1].mustBeRefused(aboutEntry(codec.OpClaimState, id, 1), codec.NotOwner)
	m[0].mustBeRefused(aboutEntry(codec.OpGiveState, id, 9), codec.MemberNotFound)
	m[2].wantEntry(id, "mine", 1)

	wantNoError(t, m[0].SetState(id, []byte("last word"), nil))
	m[0].must(aboutEntry(codec.OpGiveState, id, 2))
	m[0].writes(id, "too late", nil)
	m[0].wantLast(player.Notice, codec.NotOwner)
	m[1].wantEntry(id, "last word", 2)
	m[1].writes(id, "yours", nil)
	m[0].wantEntry(id, "yours", 2)

	m[1].must(aboutEntry(codec.OpDeleteState, id, 0))
	m[1].mustBeRefused(aboutEntry(codec.OpDeleteState, id, 0), codec.StateNotFound)
	w.guest().enters(joinNamed("x"))
	for _, c := range w.clients {
		wantSame(t, c.name+"'s entries", len(c.view()), 0)
	}
	m[0].writes(id, "again", nil)
	m[2].wantEntry(id, "again", 1)
}

func TestOneOfManyClaimsWins(t *testing.T) {
	w := newWorld(t, 1, Config{})
	m, ball := w.members("x", 10, goodLink), codec.StateID{Origin: 1}
	m[0].writes(ball, "free", &codec.StateOptions{Claimable: true})
	winner := onlyWinner(w, m[1:], func(*virtualClient) *codec.Control { return aboutEntry(codec.OpClaimState, ball, 1) })
	winner.writes(ball, "held", nil)
	m[0].wantEntry(ball, "held", winner.id())
	m[0].must(aboutEntry(codec.OpClaimState, ball, winner.id()))
}

func TestTheHostsMonstersOutliveTheHost(t *testing.T) {
	w := newWorld(t, 1, Config{})
	host := w.guest().enters(joinWith("x", codec.RoomOptions{EmptyTTLMillis: 60_000}))
	m := w.members("x", 2, goodLink)
	avatar, monster := codec.StateID{Origin: 1}, codec.StateID{Origin: 1, Key: 1}
	host.writes(avatar, "avatar", nil)
	host.writes(monster, "asleep", &codec.StateOptions{Keep: true})
	host.must(leaveRequest())
	w.run(time.Second)
	for _, c := range m {
		c.wantEntry(monster, "asleep", 2)
		wantSame(t, "entries", len(c.view()), 1)
	}
	m[0].writes(monster, "awake", nil)
	m[1].wantEntry(monster, "awake", 2)
	m[0].must(leaveRequest())
	m[1].must(leaveRequest())
	w.run(time.Second)
	heir := w.guest().enters(joinNamed("x"))
	w.run(time.Second)
	heir.wantEntry(monster, "awake", heir.id())
}

func TestLateJoinerOfABusyRoomWithAMegabyteOfStateEndsWithTheOthersView(t *testing.T) {
	const members, keys, size = 128, 8, 1024
	w := newWorld(t, 1, Config{})
	m := w.members("x", members, goodLink)
	truth, views := map[codec.StateID]int{}, map[*virtualClient]map[codec.StateID]int{}
	watch := func(c *virtualClient) {
		view := map[codec.StateID]int{}
		views[c], c.onEvent = view, func(e *player.Event) {
			switch e.Type {
			case player.State:
				view[e.ID] = numberOf(e.Data)
			case player.StateRemoved:
				delete(view, e.ID)
			}
		}
	}
	version := 0
	write := func(c *virtualClient, key, size int) {
		version++
		id := codec.StateID{Origin: c.id(), Key: uint32(key)}
		truth[id], views[c][id] = version, version
		c.setState(id.Key, numbered(version, size), nil)
	}
	for _, c := range m {
		watch(c)
		for key := range keys {
			write(c, key, size)
		}
	}
	w.run(2 * time.Second)
	lossy := netsim.Conditions{Loss: 0.1, Delay: 25 * time.Millisecond}
	for _, c := range m {
		c.setLink(lossy)
	}
	stop := w.every(50*time.Millisecond, func() {
		for _, c := range m[:members/2] {
			write(c, keys, 16)
		}
		write(m[w.random.IntN(members/2)], w.random.IntN(keys), size)
		c := m[members/2+w.random.IntN(members/2)]
		id := codec.StateID{Origin: c.id(), Key: uint32(w.random.IntN(keys))}
		delete(truth, id)
		delete(views[c], id) // a member is not told of what it did itself
		c.ask(aboutEntry(codec.OpDeleteState, id, 0))
	})
	late := w.connect(lossy, player.Config{})
	watch(late)
	late.enters(joinNamed("x"))
	stop()
	w.run(3 * time.Second)
	for c, view := range views {
		if !maps.Equal(view, truth) {
			t.Errorf("%s holds %d entries of %d, or old values", c.name, len(view), len(truth))
		}
	}
}
