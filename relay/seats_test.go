package relay

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/netsim"
	"github.com/tickrelay/tickrelay/internal/player"
)

func joinSeat(ticket string) *codec.Control { return &codec.Control{Op: codec.OpJoin, Seat: ticket} }

func rejoinOf(room string) *codec.Control {
	return &codec.Control{Op: codec.OpJoin, Room: room, Rejoin: true}
}

func (c *virtualClient) lastJoined() *codec.Control {
	joins := c.eventsOf(player.Joined)
	return joins[len(joins)-1].Control
}

func (c *virtualClient) ticket() string { return c.lastJoined().Seat }

func (w *world) user(name string) *virtualClient {
	return w.connect(goodLink, player.Config{Connect: codec.Control{Token: name}, TokenUnpinned: true})
}

// party fills a room that has these options.
func (w *world) party(size int, options codec.RoomOptions) (members []*virtualClient) {
	w.t.Helper()
	for range size {
		c := w.guest()
		c.enters(joinWith("r", options))
		members = append(members, c)
	}
	w.run(time.Second)
	return members
}

func (w *world) comesBack(ticket string) *virtualClient {
	w.t.Helper()
	c := w.guest()
	c.enters(joinSeat(ticket))
	w.run(time.Second)
	return c
}

// news returns what the client was told of members since its last synced.
func (c *virtualClient) news() string {
	var lines []string
	for _, e := range c.events {
		switch e.Type {
		case player.Synced:
			lines = nil
		case player.MemberJoined, player.MemberLeft, player.MemberAway, player.MemberBack, player.HostChanged, player.Notice:
			line := fmt.Sprint(e.Control.Op, " ", max(e.Control.Member, e.Control.Host), " ", e.Control.Reason)
			if e.Control.Rejoined {
				line += "rejoined"
			}
			lines = append(lines, strings.TrimSpace(line))
		}
	}
	return strings.Join(lines, ", ")
}

func TestCrashedPlayerIsBackInItsFullLockedRoom(t *testing.T) {
	w := newWorld(t, 1, Config{})
	host, crashed := w.guest(), w.guest()
	host.enters(&codec.Control{Op: codec.OpJoin, Room: "r", Password: "word", Options: &codec.RoomOptions{Capacity: 2}})
	crashed.enters(&codec.Control{Op: codec.OpJoin, Room: "r", Password: "word", Properties: codec.Properties{"team": "red"}})
	host.must(&codec.Control{Op: codec.OpConfigure, Change: &codec.RoomChange{Locked: new(true)}})
	crashed.must(groupRequest(codec.OpSubscribe, 5))
	host.setState(1, []byte("seen"), &codec.StateOptions{Group: 5})
	host.setState(2, []byte("unseen"), &codec.StateOptions{Group: 6})
	for key := range uint32(300) {
		crashed.setState(key, []byte("early"), &codec.StateOptions{Group: codec.Group(key % 7)})
		crashed.setState(key, []byte("own"), nil)
	}
	w.run(time.Second)
	crashed.dead = true
	host.send(codec.Message{Data: []byte("for the old process"), Mode: codec.Ordered})

	back := w.guest()
	back.enters(joinSeat(crashed.ticket()))
	joined := back.lastJoined()
	wantSame(t, "joined", fmt.Sprint(joined.Member, joined.Rejoined, joined.Groups, joined.Properties, joined.Info.Members), "2 true [5] map[team:red] 2")
	wantSame(t, "name", joined.Name, crashed.name)
	wantSame(t, "others in its roster", len(back.eventsOf(player.MemberJoined)), 1)
	wantSame(t, "entries by synced", len(back.view()), 301)
	wantSame(t, "its own entry in a group that it does not see", back.view()[codec.StateID{Origin: 2, Key: 6}], "own")
	wantSame(t, "an entry of its group", back.view()[codec.StateID{Origin: 1, Key: 1}], "seen")

	back.setState(0, []byte("again"), nil)
	back.send(codec.Message{Data: []byte("hello"), Mode: codec.Sequenced})
	host.send(codec.Message{Data: []byte("welcome"), Mode: codec.Ordered})
	w.run(w.config.SeatTimeout + time.Second)
	wantSame(t, "its next write", host.view()[codec.StateID{Origin: 2}], "again")
	wantSame(t, "messages", fmt.Sprint(host.texts(), back.texts()), "[hello] [welcome]")
	wantSame(t, "the host's news", host.news(), "member_joined 2, member_back 2 rejoined")
	wantSame(t, "sessions", len(w.sessions()), 2)
}

func TestTicketIsUsedUpOnceTheNextHasArrived(t *testing.T) {
	w := newWorld(t, 1, Config{})
	m := w.party(2, codec.RoomOptions{})
	first := m[1].ticket()

	deaf := w.guest()
	w.run(time.Second)
	deaf.down.Set(netsim.Conditions{Loss: 1})
	deaf.ask(joinSeat(first))
	w.run(time.Second)
	deaf.dead = true
	wantReason(t, m[1].Err(), codec.Replaced)

	back := w.comesBack(first)
	wantSame(t, "member", back.id(), 2)
	w.guest().mustBeRefused(joinSeat(first), codec.SeatNotFound)

	back.must(leaveRequest())
	w.guest().mustBeRefused(joinSeat(back.ticket()), codec.SeatNotFound)
}

func TestWrongTicketsCountAsWrongGuesses(t *testing.T) {
	w := newWorld(t, 1, Config{})
	good := w.party(1, codec.RoomOptions{})[0].ticket()
	code, _, _ := strings.Cut(good, "-")
	guesser, refused := w.guest(), 0
	wrong := []string{code, code + "-", code + "-AAAA", good + "x", "-", "nonsense", "2222222" + good[len(code):], "\xff"}
	for ; refused < 30; refused++ {
		_, err := guesser.call(joinSeat(wrong[refused%len(wrong)]))
		if refused >= 10 && strings.Contains(fmt.Sprint(err), string(codec.RateLimited)) {
			break
		}
		wantReason(t, err, codec.SeatNotFound)
	}
	wantSame(t, "the guessing was stopped", refused <= 11, true)
}

func TestSignedInUserReclaimsItsSeatAndNobodyElses(t *testing.T) {
	var hooks []string
	w := newWorld(t, 1, Config{Hooks: Hooks{
		OnConnect: tokenIsUser,
		OnJoin: func(ctx context.Context, _ *Room, joiner *Session, _ []byte) error {
			member, returns := Rejoining(ctx)
			hooks = append(hooks, fmt.Sprint("join ", joiner.User(), " ", member, returns))
			return nil
		},
		OnJoined:   func(_ *Room, m Member) { hooks = append(hooks, fmt.Sprint("joined ", m.ID)) },
		OnRejoined: func(_ *Room, m Member) { hooks = append(hooks, fmt.Sprint("rejoined ", m.ID, " ", m.Session.Name())) },
		OnLeft:     func(_ *Room, m Member, _ codec.Reason) { hooks = append(hooks, fmt.Sprint("left ", m.ID)) },
	}})
	ann := w.user("ann")
	ann.enters(rejoinOf("r"))
	wantSame(t, "a first join is a return", ann.lastJoined().Rejoined, false)
	w.user("bob").mustBeRefused(joinSeat(ann.ticket()), codec.SeatNotFound)
	w.user("bob").enters(rejoinOf("r"))
	again := w.user("ann")
	again.enters(&codec.Control{Op: codec.OpJoin, Code: ann.lastJoined().Info.Code, Rejoin: true})
	wantSame(t, "hooks", strings.Join(hooks, ", "),
		"join ann 0 false, joined 1, join bob 0 false, joined 2, join ann 1 true, rejoined 1 "+again.name)
	wantSame(t, "host", again.Room().Host, 1)
	w.user("ann").mustBeRefused(joinSeat(ann.ticket()), codec.SeatNotFound)
}

func TestGuestsHaveNoUserToComeBackAs(t *testing.T) {
	w := newWorld(t, 1, Config{})
	w.party(1, codec.RoomOptions{Capacity: 1})
	w.guest().mustBeRefused(rejoinOf("r"), codec.RoomFull)
}

func TestUserWhoseSeatIsLostDuringTheHookJoinsAnew(t *testing.T) {
	w := newWorld(t, 1, Config{Hooks: Hooks{OnConnect: tokenIsUser, OnJoin: admitAll}})
	w.user("bob").enters(joinNamed("r"))
	ann, again := w.user("ann"), w.user("ann")
	ann.enters(joinNamed("r"))
	w.hookTime = 0
	ann.ask(leaveRequest())
	w.run(5 * time.Millisecond)
	again.enters(rejoinOf("r"))
	wantSame(t, "members", w.server.Room("", "r").Info().Members, 2)
}

func TestBanHoldsAgainstATicket(t *testing.T) {
	w := newWorld(t, 1, Config{})
	m := w.party(3, codec.RoomOptions{})
	m[0].must(kickOf(2, true))
	m[1].mustBeRefused(joinSeat(m[2].ticket()), codec.Banned)
	w.guest().mustBeRefused(joinSeat(m[1].ticket()), codec.SeatNotFound)
}

// flood has the sender fill the others' backlogs.
func (c *virtualClient) flood(messages int) {
	for range messages {
		c.send(codec.Message{Data: make([]byte, 8<<10), Mode: codec.Ordered})
		c.world.run(100 * time.Millisecond)
	}
}

func TestSeatOutlivesASessionWhoseBacklogOverflowed(t *testing.T) {
	for _, end := range []string{"reclaim", "timeout", "kick", "close"} {
		t.Run(end, func(t *testing.T) {
			w := newWorld(t, 1, Config{MaxReliableSize: 8 << 10, MaxBacklog: 512 << 10})
			m := w.party(2, codec.RoomOptions{})
			m[1].setState(0, []byte("mine"), nil)
			w.run(time.Second)
			m[1].dead = true
			m[0].flood(100)
			wantSame(t, "sessions", len(w.sessions()), 1)
			wantSame(t, "bytes held for the vacant seat", w.server.buffered.Used() < 16<<10, true)
			news := "member_joined 2, member_away 2, "
			switch end {
			case "reclaim":
				wantSame(t, "its entry", w.comesBack(m[1].ticket()).view()[codec.StateID{Origin: 2}], "mine")
				news += "member_back 2 rejoined"
			case "timeout":
				w.run(19 * time.Second)
				wantSame(t, "news a second before its time", m[0].news()+", ", news)
				news += "member_left 2 timeout"
			case "kick":
				m[0].must(kickOf(2, false))
				news += "member_left 2 kicked"
			case "close":
				w.server.Room("", "r").Close("")
				w.run(time.Second)
				wantSame(t, "rooms", w.server.engine.OpenRooms(), 0)
				wantSame(t, "bytes", w.server.buffered.Used(), 0)
				return
			}
			w.run(w.config.SeatTimeout)
			wantSame(t, "news", m[0].news(), news)
		})
	}
}

func TestSeatLastsThroughABreakpoint(t *testing.T) {
	for rate, sameSession := range map[int]bool{60: true, 240: false} {
		w := newWorld(t, 1, Config{SeatTimeout: 10 * time.Minute, TickRate: rate})
		m := w.party(2, codec.RoomOptions{})
		m[1].dead = true
		m[0].send(codec.Message{Data: []byte("waited"), Mode: codec.Ordered})
		w.run(5 * time.Minute)
		if sameSession {
			m[1].dead = false
			m[1].flush()
			w.run(2 * time.Second)
			wantSame(t, "messages", fmt.Sprint(m[1].texts()), "[waited]")
		} else {
			w.comesBack(m[1].ticket())
		}
		wantSame(t, "it is back", strings.HasPrefix(m[0].news(), "member_joined 2, member_away 2, member_back 2"), true)
	}
}

func TestRoomKeepsSeatsForItsOwnTime(t *testing.T) {
	w := newWorld(t, 1, Config{})
	for _, millis := range []int{-1, 1999, 30_001} {
		w.guest().mustBeRefused(joinWith("r", codec.RoomOptions{SeatTimeoutMillis: millis}), codec.BadRequest)
	}
	m := w.party(2, codec.RoomOptions{SeatTimeoutMillis: 5000})
	m[1].send(codec.Message{})
	m[1].dead = true
	w.run(4900 * time.Millisecond)
	wantSame(t, "news", m[0].news(), "member_joined 2, member_away 2")
	w.run(200 * time.Millisecond)
	wantSame(t, "news", m[0].news(), "member_joined 2, member_away 2, member_left 2 timeout")
}

func TestClientThatGivesUpOnItsSessionKeepsItsSeat(t *testing.T) {
	w := newWorld(t, 1, Config{})
	m := w.party(2, codec.RoomOptions{})
	m[1].Abort(w.now, &codec.Error{Reason: codec.Timeout})
	m[1].flush()
	w.run(time.Second)
	w.comesBack(m[1].ticket())
	wantSame(t, "news", m[0].news(), "member_joined 2, member_away 2, member_back 2 rejoined")
}

func TestReturningMemberGetsNoCreditForWhatItsLastProcessSent(t *testing.T) {
	const size, count = 4 << 10, 200
	w := newWorld(t, 1, Config{FanOutRate: 32 << 10})
	m := w.party(2, codec.RoomOptions{})
	for range count {
		m[1].send(codec.Message{Data: make([]byte, size), Mode: codec.Ordered})
	}
	w.run(2 * time.Second)
	m[1].dead = true
	back := w.comesBack(m[1].ticket())
	for i := range count {
		back.send(codec.Message{Data: numbered(i+1, size), Mode: codec.Ordered})
	}
	w.run(time.Minute)
	wantSame(t, "why it was closed", back.Err(), nil)
	var numbers []int
	for _, e := range m[0].eventsOf(player.Message) {
		numbers = append(numbers, numberOf(e.Data))
	}
	wantSame(t, "the last process's messages come first, and all of the next's", slices.IsSorted(numbers) && len(numbers)-slices.Index(numbers, 1) == count, true)
	wantSame(t, "some of the former were still held at the return", slices.Index(numbers, 1) > 50, true)
}

func TestBrowserWithSeatsKeepsItsSeatWhenItsSocketCloses(t *testing.T) {
	w := newWorld(t, 1, Config{})
	other := w.party(1, codec.RoomOptions{Capacity: 2})[0]
	page := w.openBrowserWith(1, fields{"op": "join", "id": 1, "room": "r"})
	w.run(time.Second)
	for reload := range 3 {
		page.say(writing(0, fmt.Sprint("page ", reload), nil))
		w.run(100 * time.Millisecond)
		page.wire.Detach(w.now, page.pipe, true)
		page = w.openBrowserWith(1, fields{"op": "join", "id": 1, "seat": page.last[codec.OpJoined].Seat})
		w.run(time.Second)
		wantSame(t, "its entry", page.entries[codec.StateID{Origin: 2}].data, fmt.Sprint("page ", reload))
	}
	page.say(fields{"op": "close"})
	w.run(time.Second)
	wantSame(t, "news", other.news(), "member_joined 2"+strings.Repeat(", member_back 2 rejoined", 3)+", member_left 2 left")
}

func TestFullRoomNeverSeemsOverItsCapacity(t *testing.T) {
	const capacity = 4
	for seed := range uint64(6) {
		w := newWorld(t, seed, Config{TickRate: []int{5, 60}[seed%2]})
		m := w.party(capacity, codec.RoomOptions{Capacity: capacity})
		m[0].setLink(netsim.Conditions{Delay: 40 * time.Millisecond, Loss: 0.25, Bandwidth: 100_000, Buffer: 30_000})
		leaver := m[capacity-1]
		for range 20 {
			next := w.guest()
			leaver.send(codec.Message{Data: make([]byte, 500+4000*w.random.IntN(2)), Mode: codec.Ordered})
			leaver.must(leaveRequest())
			next.enters(joinNamed("r"))
			leaver = next
		}
		w.run(20 * time.Second)
		for _, c := range w.clients {
			count := 0
			for _, e := range c.events {
				count += map[player.EventType]int{player.Joined: 1, player.MemberJoined: 1, player.MemberLeft: -1}[e.Type]
				if count > capacity {
					t.Fatalf("seed %d: %s counted %d members", seed, c.name, count)
				}
			}
		}
		wantSame(t, "why the slow one was closed", m[0].Err(), nil)
		wantSame(t, "members in the end", len(m[0].Room().Members), capacity)
	}
}

func TestLeavingAndJoiningRenewsNoQuota(t *testing.T) {
	const rate = 10
	w := newWorld(t, 1, Config{MessageRate: rate})
	m := w.party(2, codec.RoomOptions{})
	began := w.now
	for range 5 {
		for range 10 * rate {
			m[1].send(codec.Message{})
		}
		w.run(50 * time.Millisecond)
		m[1].must(leaveRequest())
		m[1].enters(joinNamed("r"))
	}
	if got, allowed := len(m[0].texts()), 2*rate+1+int((w.now-began).Seconds()*rate); got > allowed || got < 2*rate {
		t.Errorf("%d messages passed, and the quota allows %d", got, allowed)
	}
}

func TestLeaversLargeMessageHoldsUpNothingBehindItsSuccessor(t *testing.T) {
	w := newWorld(t, 1, Config{})
	m := w.party(3, codec.RoomOptions{Capacity: 3})
	m[0].setLink(narrowLink(50_000))
	m[2].send(codec.Message{Data: make([]byte, 900<<10), Mode: codec.Ordered})
	m[2].must(leaveRequest())
	w.guest().enters(joinNamed("r"))
	m[1].send(codec.Message{Data: []byte("hi"), Mode: codec.Ordered})
	w.run(time.Second)
	wantSame(t, "messages", fmt.Sprint(m[0].texts()), "[hi]")
}

func TestVacantSeatsOfOneAddressAreBounded(t *testing.T) {
	const limit = 2
	w := newWorld(t, 1, Config{MaxSessionsPerAddress: limit})
	w.party(1, codec.RoomOptions{})
	for round := range 2 {
		for port := range 5 {
			c := w.connectFrom(netip.AddrPortFrom(elsewhere(1).Addr(), uint16(1+10*round+port)), goodLink, player.Config{})
			c.enters(joinNamed("r"))
			c.Abort(w.now, &codec.Error{Reason: codec.Timeout})
			c.flush()
			w.run(100 * time.Millisecond)
		}
		wantSame(t, "members", len(w.server.Room("", "r").Members()), 1+limit)
		w.run(w.config.SeatTimeout)
	}
}
