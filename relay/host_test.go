package relay

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/netsim"
	"github.com/tickrelay/tickrelay/internal/player"
)

var hostOwned = &codec.StateOptions{HostOwned: true}

func (c *virtualClient) write(id codec.StateID, value string, options *codec.StateOptions) {
	c.world.t.Helper()
	if err := c.SetState(id, []byte(value), options); err != nil {
		c.world.t.Fatal(err)
	}
	c.flush()
}

// holds returns the entry's owner and value as the client last heard of them.
func (c *virtualClient) holds(id codec.StateID) string {
	for _, e := range slices.Backward(c.events) {
		switch {
		case e.Type == player.State && e.ID == id:
			return fmt.Sprint(e.From, " ", string(e.Data))
		case e.Type == player.StateRemoved && e.ID == id:
			return ""
		}
	}
	return ""
}

func deleting(ids ...codec.StateID) *codec.Control {
	request := &codec.Control{Op: codec.OpDeleteStates}
	for _, id := range ids {
		request.Entries = append(request.Entries, uint32(id.Origin), id.Key)
	}
	return request
}

func TestHostOwnedEntriesPassWithTheRole(t *testing.T) {
	monster, avatar := codec.StateID{Origin: 1, Key: 1}, codec.StateID{Origin: 1, Key: 2}
	for name, loseRole := range map[string]func(host *virtualClient){
		"crash":    func(host *virtualClient) { host.dead = true },
		"leave":    func(host *virtualClient) { host.ask(leaveRequest()) },
		"handover": func(host *virtualClient) { host.ask(&codec.Control{Op: codec.OpSetHost, Member: 2}) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 1, Config{})
			m := w.party(3, codec.RoomOptions{})
			m[0].write(monster, "idle", hostOwned)
			m[0].write(avatar, "host", &codec.StateOptions{Keep: true})
			w.run(100 * time.Millisecond)
			loseRole(m[0])
			w.await("the next host", 4*time.Second, func() bool { return m[1].Room().Host == 2 })
			m[1].write(monster, "chasing", nil)
			w.run(time.Second)
			wantSame(t, "the monster", m[2].holds(monster), "2 chasing")
			wantSame(t, "the avatar has passed", m[2].holds(avatar) == "2 host", name == "leave")

			m[1].must(&codec.Control{Op: codec.OpSetHost, Member: 3})
			w.run(time.Second)
			wantSame(t, "the monster at its third owner", m[2].holds(monster), "3 chasing")
		})
	}
}

func TestHostOwnedEntryIsNobodyElses(t *testing.T) {
	w := newWorld(t, 1, Config{MaxStateKeys: 2})
	m := w.party(3, codec.RoomOptions{})
	made, changed := codec.StateID{Origin: 2, Key: 1}, codec.StateID{Origin: 2, Key: 2}
	m[1].write(made, "a", &codec.StateOptions{HostOwned: true, Claimable: true})
	m[1].write(changed, "b", nil)
	w.run(time.Second)
	m[1].write(changed, "b", hostOwned)
	w.run(time.Second)
	wantSame(t, "entries", m[0].holds(made)+", "+m[2].holds(changed), "1 a, 1 b")
	m[2].mustBeRefused(aboutEntry(codec.OpClaimState, made, 1), codec.BadRequest)
	m[0].mustBeRefused(aboutEntry(codec.OpGiveState, made, 3), codec.BadRequest)

	m[2].setState(1, []byte("one too many"), hostOwned)
	w.run(time.Second)
	wantSame(t, "notice", m[2].news(), "notice 0 state_limit")
}

func TestServersHostOwnedEntryWaitsForAHost(t *testing.T) {
	w := newWorld(t, 1, Config{})
	r, err := w.server.CreateRoom(RoomSpec{Name: "r"})
	wantNoError(t, err)
	id := codec.StateID{Key: 1}
	wantNoError(t, r.WriteState(id, []byte("boss"), hostOwned))
	w.run(time.Second)
	for range 2 {
		host := w.party(1, codec.RoomOptions{})[0]
		wantSame(t, "the entry", host.holds(id), fmt.Sprint(host.id(), " boss"))
		host.must(leaveRequest())
	}
}

func TestHostDeletesAndCreatesAgainWhatItInherited(t *testing.T) {
	for _, formerIsSeated := range []bool{true, false} {
		w := newWorld(t, 1, Config{})
		m := w.party(3, codec.RoomOptions{})
		var ids []codec.StateID
		for key := range uint32(1000) {
			ids = append(ids, codec.StateID{Origin: 1, Key: key})
			m[0].write(ids[key], "old", hostOwned)
		}
		m[2].setState(0, []byte("other"), nil)
		w.run(time.Second)
		if m[0].dead = formerIsSeated; !formerIsSeated {
			m[0].must(leaveRequest())
		}
		w.run(4 * time.Second)

		m[1].mustBeRefused(deleting(ids[0], codec.StateID{Origin: 3}), codec.NotOwner)
		m[1].mustBeRefused(&codec.Control{Op: codec.OpDeleteStates, Entries: []uint32{1}}, codec.BadRequest)
		w.run(time.Second)
		wantSame(t, "entries after the refusals", len(m[2].view()), len(ids))
		m[1].ask(deleting(append(ids, ids[0], codec.StateID{Origin: 9})...))
		m[1].write(ids[7], "new", hostOwned)
		m[2].write(ids[8], "forged", hostOwned)
		w.run(time.Second)
		wantSame(t, "entries", fmt.Sprint(m[2].view()), "map[{1 7}:new]")
		wantSame(t, "its owner", m[2].holds(ids[7]), "2 new")
	}
}

func TestPinnedHostKeepsTheRoleAndTakesTheRoomWithIt(t *testing.T) {
	w := newWorld(t, 1, Config{})
	m := w.party(2, codec.RoomOptions{PinnedHost: true})
	m[0].mustBeRefused(&codec.Control{Op: codec.OpSetHost, Member: 2}, codec.BadRequest)
	m[0].dead = true
	w.run(10 * time.Second)
	host := w.comesBack(m[0].ticket())
	wantSame(t, "host", host.Room().Host, 1)
	host.send(codec.Message{Data: []byte("game over"), Mode: codec.Ordered})
	host.must(leaveRequest())
	w.run(time.Second)
	wantSame(t, "the role moved", strings.Contains(m[1].news(), "host_changed"), false)
	wantSame(t, "last words", fmt.Sprint(m[1].texts()), "[game over]")
	wantSame(t, "why the guest left", m[1].eventsOf(player.Left)[0].Control.Reason, codec.RoomClosed)
	wantSame(t, "rooms", w.server.engine.OpenRooms(), 0)
}

func TestSenderLearnsThatADeadHostMissedItsMessage(t *testing.T) {
	toHost := codec.Message{Data: []byte("open the door"), Mode: codec.Ordered, To: codec.Target{Audience: codec.Host}}
	for name, end := range map[string]func(w *world, ticket string){
		"away":      func(w *world, _ string) { w.run(4 * time.Second) },
		"reclaimed": func(w *world, ticket string) { w.comesBack(ticket) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 1, Config{})
			m := w.party(3, codec.RoomOptions{})
			m[1].send(toHost)
			w.run(time.Second)
			m[0].dead = true
			m[2].send(toHost)
			w.run(100 * time.Millisecond)
			end(w, m[0].ticket())
			w.run(w.config.SeatTimeout)
			wantSame(t, "notices to one whose message arrived", strings.Count(m[1].news(), "undelivered"), 0)
			wantSame(t, "notices to the other", strings.Count(m[2].news(), "notice 1 undelivered"), 1)
		})
	}
}

func TestSenderLearnsThatADeadBrowserMissedItsMessageToo(t *testing.T) {
	w := newWorld(t, 1, Config{})
	host := w.browsers(1)[0]
	sender := w.party(1, codec.RoomOptions{})[0]
	host.deaf, host.frozen = true, true
	sender.send(codec.Message{Mode: codec.Reliable, To: codec.Target{Audience: codec.Host}})
	w.run(5 * time.Second)
	wantSame(t, "news", sender.news(), "member_away 1, host_changed 2, notice 1 undelivered")
}

func TestFormerHostsLateWriteRevivesNothing(t *testing.T) {
	w := newWorld(t, 1, Config{})
	m := w.party(3, codec.RoomOptions{})
	monster := codec.StateID{Origin: 1, Key: 1}
	m[0].write(monster, "alive", hostOwned)
	w.run(time.Second)
	m[0].setLink(netsim.Conditions{Loss: 1})
	m[0].write(monster, "late", hostOwned)
	w.run(4 * time.Second)
	m[1].must(deleting(monster))
	m[0].setLink(goodLink)
	w.run(2 * time.Second)
	wantSame(t, "the monster", m[2].holds(monster), "")
	wantSame(t, "it was told", strings.Contains(m[0].news(), "not_host"), true)
}

func TestEntryStaysHostOwnedWhateverOptionsItsHeirWrites(t *testing.T) {
	w := newWorld(t, 1, Config{})
	m := w.party(3, codec.RoomOptions{})
	monster := codec.StateID{Origin: 1, Key: 1}
	m[0].write(monster, "first", hostOwned)
	w.run(time.Second)
	m[0].must(&codec.Control{Op: codec.OpSetHost, Member: 2})
	m[1].write(monster, "second", &codec.StateOptions{Claimable: true})
	w.run(time.Second)
	m[1].must(&codec.Control{Op: codec.OpSetHost, Member: 3})
	w.run(time.Second)
	wantSame(t, "the monster", m[2].holds(monster), "3 second")
}

func TestPinnedRoomEndsForWhateverReasonItsHostIsClosed(t *testing.T) {
	w := newWorld(t, 1, Config{})
	m := w.party(2, codec.RoomOptions{PinnedHost: true})
	m[0].atRelay().Close(codec.Shutdown)
	w.run(time.Second)
	wantSame(t, "rooms", w.server.engine.OpenRooms(), 0)
}
