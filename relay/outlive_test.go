package relay

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/netsim"
	"github.com/tickrelay/tickrelay/internal/player"
	"github.com/tickrelay/tickrelay/internal/session"
)

var lossyLink = netsim.Conditions{Delay: 20 * time.Millisecond, Jitter: 10 * time.Millisecond, Loss: 0.05}

// eachWayToOutlive runs a test with a restart, and with a move of the room "r".
func eachWayToOutlive(t *testing.T, config Config, test func(t *testing.T, w *world, outlive func())) {
	t.Run("restart", func(t *testing.T) {
		w := newWorld(t, 1, withRoomsFile(t, config))
		test(t, w, w.upgrade)
	})
	t.Run("move", func(t *testing.T) {
		w := newWorld(t, 2, withRoomsFile(t, config))
		test(t, w, func() { w.moveRoom(w.server.Room("", "r"), 30*time.Millisecond) })
	})
}

func forgetEvents(clients ...*virtualClient) {
	for _, c := range clients {
		c.events = nil
	}
}

// wantOnlyData fails if the client has had any event but messages and state.
func (c *virtualClient) wantOnlyData() {
	c.world.t.Helper()
	for _, e := range c.events {
		if e.Type != player.Message && e.Type != player.State {
			c.world.t.Fatalf("%s noticed: event of type %d, %+v", c.name, e.Type, e.Control)
		}
	}
}

func counting(n int) (texts []string) {
	for i := range n {
		texts = append(texts, fmt.Sprint(i))
	}
	return texts
}

func TestOrderedMessagesArriveOnceWhileARoomOutlivesItsRelay(t *testing.T) {
	eachWayToOutlive(t, Config{}, func(t *testing.T, w *world, outlive func()) {
		members := w.members("r", 4, lossyLink)
		forgetEvents(members...)
		sent := 0
		stop := w.every(7*time.Millisecond, func() {
			for _, c := range members {
				c.says(fmt.Sprint(sent))
				c.setState(1, fmt.Append(nil, sent), nil)
			}
			sent++
		})
		for range 3 {
			w.run(1500 * time.Millisecond)
			outlive()
		}
		stop()
		w.run(5 * time.Second)
		for _, c := range members {
			c.wantOnlyData()
			wantSame(t, "times carried on", c.Stats(w.now).CarriedOn, 3)
			heard := map[codec.MemberID][]string{}
			for _, e := range c.eventsOf(player.Message) {
				heard[e.From] = append(heard[e.From], string(e.Data))
			}
			wantSame(t, "senders", len(heard), 3)
			for from, texts := range heard {
				wantSame(t, "all arrived once and in order", slices.Equal(texts, counting(sent)), true)
				wantSame(t, "the last value", c.view()[codec.StateID{Origin: from, Key: 1}], fmt.Sprint(sent-1))
			}
		}
	})
}

func TestAllThatARoomHasGoesOn(t *testing.T) {
	eachWayToOutlive(t, Config{}, func(t *testing.T, w *world, outlive func()) {
		join := &codec.Control{Op: codec.OpJoin, Room: "r", Password: "word", Properties: codec.Properties{"team": "red"}}
		create := *join
		create.Options = &codec.RoomOptions{Capacity: 5, TickRate: 20, Properties: codec.Properties{"map": "dunes"}}
		first, banned := w.guest().enters(&create), w.guestAt("203.0.113.9:1").enters(join)
		host := w.guest().enters(join)
		first.must(kickOf(banned.id(), true))
		first.must(&codec.Control{Op: codec.OpSetHost, Member: host.id()})
		first.must(&codec.Control{Op: codec.OpSubscribe, Groups: []codec.Group{7}})
		host.setState(1, []byte("plain"), nil)
		host.setState(2, []byte("grouped"), &codec.StateOptions{Group: 7})
		w.run(time.Second)
		before, born := w.server.Room("", "r").Info(), w.now-first.roomTime()
		forgetEvents(first, host)

		outlive()
		w.run(3 * time.Second)
		first.wantOnlyData()
		wantSame(t, "values that were sent again", len(first.events), 0)
		if after := w.server.Room("", "r").Info(); !reflect.DeepEqual(after, before) {
			t.Errorf("the room is %+v, and was %+v", after, before)
		}
		host.setState(2, []byte("later"), &codec.StateOptions{Group: 7})
		w.guest().mustBeRefused(joinNamed("r"), codec.WrongPassword)
		w.guestAt("203.0.113.9:2").mustBeRefused(join, codec.Banned)
		late := w.guest().enters(&codec.Control{Op: codec.OpJoin, Code: before.Code, Password: "word"})
		w.run(time.Second)
		wantSame(t, "the newcomer's ID", late.id(), 4)
		wantSame(t, "the host", late.Room().Host, host.id())
		wantSame(t, "a member's property", late.Room().Members[first.id()].Properties["team"], "red")
		wantSame(t, "the newcomer's view", maps.Equal(late.view(), map[codec.StateID]string{{Origin: 3, Key: 1}: "plain"}), true)
		wantSame(t, "the group's value", first.view()[codec.StateID{Origin: 3, Key: 2}], "later")
		for _, c := range []*virtualClient{first, late} {
			if drift := (w.now - born - c.roomTime()).Abs(); drift > 15*time.Millisecond {
				t.Errorf("%s's room clock is off by %v", c.name, drift)
			}
		}
		first.dead = true
		wantSame(t, "the seat of an earlier ticket", w.comesBack(first.Room().Seat).id(), 1)
	})
}

func TestAHalfSentMegabyteArrivesWhole(t *testing.T) {
	data := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	for _, leg := range []string{"up", "down"} {
		t.Run(leg, func(t *testing.T) {
			eachWayToOutlive(t, Config{}, func(t *testing.T, w *world, outlive func()) {
				m := w.members("r", 2, lossyLink)
				m[0].send(codec.Message{Data: data, Mode: codec.Ordered})
				m[0].says("after")
				w.await("half of it", time.Minute, func() bool {
					return leg == "up" && m[0].Stats(w.now).BytesSent > 512<<10 || m[1].Stats(w.now).BytesReceived > 512<<10
				})
				w.config.MaxReliableSize = 4 << 10
				outlive()
				w.await("both messages", time.Minute, func() bool { return len(m[1].texts()) == 2 })
				wantSame(t, "the messages are whole", slices.Equal(m[1].texts(), []string{string(data), "after"}), true)
				wantSame(t, "it was not sent from the start", m[1].Stats(w.now).BytesReceived < 1400<<10 && m[0].Stats(w.now).BytesSent < 1400<<10, true)
			})
		})
	}
}

func TestLowerLimitsHoldOnlyForWhatComesLater(t *testing.T) {
	w := newWorld(t, 1, withRoomsFile(t, Config{}))
	m := append(w.members("r", 4, goodLink), w.members("other", 1, goodLink)...)
	large := bytes.Repeat([]byte("v"), 900)
	m[0].fillState(20, large, nil)
	w.run(time.Second)
	forgetEvents(m...)
	w.config.MaxRooms, w.config.MaxRoomSize, w.config.MaxReliableSize, w.config.MaxStateSize = 1, 2, 2000, 100
	w.saveRooms()
	m[0].send(codec.Message{Data: make([]byte, 50_000), Mode: codec.Ordered})
	m[0].setState(1, bytes.ToUpper(large), nil)
	w.pause(time.Second)
	w.restart()
	w.run(3 * time.Second)

	for _, c := range m {
		c.wantOnlyData()
	}
	wantSame(t, "rooms", len(w.server.Rooms()), 2)
	wantSame(t, "the message of the pause", len(m[3].texts()), 1)
	wantSame(t, "the value of the pause", m[3].view()[codec.StateID{Origin: 1, Key: 1}], string(bytes.ToUpper(large)))
	wantSame(t, "the limit that a client is told", m[0].Limits().Reliable, 2000)
	wantReason(t, m[0].Send(&codec.Message{Data: make([]byte, 2001), Mode: codec.Ordered}), codec.MessageTooLarge)
	m[3].must(leaveRequest())
	wantSame(t, "entries", len(m[3].enters(joinNamed("r")).view()), 20)
}

func TestAFullRelayTakesItsMembersBackAndNobodyElse(t *testing.T) {
	for limit, lower := range map[string]func(*world){
		"sessions": func(w *world) { w.config.MaxSessions = 1; w.upgrade() },
		"memory":   func(w *world) { w.upgrade(); w.server.buffered.Charge(w.config.MaxBuffered) },
	} {
		w := newWorld(t, 1, withRoomsFile(t, Config{}))
		m := w.members("r", 4, goodLink)
		m[3].setLink(severedLink)
		lower(w)
		w.run(2 * time.Second)
		stranger := w.guest()
		w.run(5 * time.Second)
		stranger.wantLast(player.Closed, codec.RelayFull)
		m[3].setLink(goodLink)
		w.run(3 * time.Second)
		for _, c := range m {
			wantSame(t, limit+": times carried on", c.Stats(w.now).CarriedOn, 1)
		}
		wantSame(t, limit+": members who are awaited", w.server.engine.Awaited().Now(), 0)
	}
}

func TestAMemberWhoWasAwayFindsItsRoomLater(t *testing.T) {
	w := newWorld(t, 1, withRoomsFile(t, Config{}))
	m := w.members("r", 2, goodLink)
	forgetEvents(m[1])
	m[1].setLink(severedLink)
	m[0].says("before")
	m[1].says("unheard")
	w.run(w.config.AwayAfter + time.Second)
	w.upgrade()
	w.run(2 * time.Second)
	m[0].says("after")
	wantSame(t, "news while it is away", m[0].news(), "member_joined 2, member_away 2")
	m[1].setLink(goodLink)
	w.run(5 * time.Second)
	wantSame(t, "news", m[0].news(), "member_joined 2, member_away 2, member_back 2")
	m[1].wantTexts("before", "after")
	m[0].wantTexts("unheard")
}

func TestAVacantSeatCanBeReclaimedAfterwards(t *testing.T) {
	eachWayToOutlive(t, Config{}, func(t *testing.T, w *world, outlive func()) {
		m := w.members("r", 3, goodLink)
		for _, c := range m[1:] {
			c.setState(1, []byte("own"), nil)
			w.run(100 * time.Millisecond)
			c.Abort(w.now, &codec.Error{Reason: codec.Timeout})
			c.flush()
		}
		w.run(time.Second)
		outlive()
		back := w.comesBack(m[1].ticket())
		wantSame(t, "its own entry", back.view()[codec.StateID{Origin: 2, Key: 1}], "own")
		w.run(w.config.SeatTimeout + arrivalMargin)
		wantSame(t, "members once the other seat is lost", len(m[0].Room().Members), 2)
	})
}

// arrivalMargin is more than a restored seat is kept beyond its timeout.
const arrivalMargin = 6 * time.Second

func TestAClientThatNeverComesLosesItsSeat(t *testing.T) {
	eachWayToOutlive(t, Config{}, func(t *testing.T, w *world, outlive func()) {
		m := w.members("r", 2, goodLink)
		m[0].dead = true
		outlive()
		w.run(w.config.SeatTimeout + arrivalMargin)
		wantSame(t, "news", m[1].news(), "member_away 1, host_changed 2, member_left 1 timeout")
		m[1].must(leaveRequest())
		w.run(time.Second)
		wantSame(t, "rooms", w.server.engine.OpenRooms(), 0)
		wantSame(t, "bytes", w.server.buffered.Used(), 0)
	})
}

func TestClientsGiveUpOnARelayThatStaysDown(t *testing.T) {
	w := newWorld(t, 1, withRoomsFile(t, Config{}))
	c := w.members("r", 1, goodLink)[0]
	w.saveRooms()
	w.pause(w.config.SeatTimeout - time.Second)
	wantSame(t, "it waits", c.Connected(), true)
	w.pause(2 * time.Second)
	c.wantLast(player.Closed, codec.Shutdown)
}

func TestAClientThatCannotCarryOnJoinsAnew(t *testing.T) {
	for way, reason := range map[string]codec.Reason{"restart": codec.Shutdown, "move": codec.Redirected} {
		w := newWorld(t, 1, withRoomsFile(t, Config{}))
		old := w.connect(goodLink, player.Config{Without: session.OwnFeatures, Rejoin: &rejoinPolicy}).enters(joinNamed("r"))
		before := old.Room().Info
		if way == "restart" {
			w.upgrade()
		} else {
			w.moveRoom(w.server.Room("", "r"), 0)
		}
		w.run(5 * time.Second)
		old.wantLast(player.Left, reason)
		wantSame(t, way+": the room", old.Room().Info.Instance, before.Instance)
		wantSame(t, way+": its ID", old.id(), 2)
		wantSame(t, way+": members", len(w.server.Room("", "r").Members()), 1)
	}
}

func TestAThawedRoomHasLostNothing(t *testing.T) {
	w := newWorld(t, 1, withRoomsFile(t, Config{}))
	m := w.members("r", 2, lossyLink)
	forgetEvents(m...)
	sent := 0
	stop := w.every(5*time.Millisecond, func() { m[0].says(fmt.Sprint(sent)); sent++ })
	r := w.server.Room("", "r")
	w.freeze(r)
	wantReason(t, r.Announce("too late for the snapshot"), codec.TryAgain)
	w.run(w.config.AwayAfter + time.Second)
	r.inner.Thaw()
	stop()
	w.run(5 * time.Second)
	m[1].wantTexts(counting(sent)...)
	m[1].wantOnlyData()
	wantNoError(t, r.Announce("in time"))
}

func TestBrowsersCarryOn(t *testing.T) {
	eachWayToOutlive(t, Config{}, func(t *testing.T, w *world, outlive func()) {
		browsers, c := w.browsersWith(allFeatures, 2), w.members("r", 1, lossyLink)[0]
		browsers[1].bandwidth = 200 << 10
		sent := 0
		c.send(codec.Message{Data: make([]byte, 500<<10), Mode: codec.Ordered, Channel: 1})
		stop := w.every(9*time.Millisecond, func() {
			c.says(fmt.Sprint(sent))
			c.setState(1, fmt.Append(nil, sent), nil)
			browsers[0].say(fields{"op": "send", "mode": int(codec.Ordered), "data": fmt.Append(nil, sent)})
			sent++
		})
		for range 3 {
			w.run(1200 * time.Millisecond)
			outlive()
			for _, b := range browsers {
				w.await("the word", 5*time.Second, func() bool { return b.pipe == nil })
				b.carryOn()
			}
		}
		stop()
		w.run(10 * time.Second)

		c.wantTexts(counting(sent)...)
		heard := map[string][]string{}
		for _, m := range browsers[1].messages {
			stream := fmt.Sprint(m.from, "/", m.channel)
			heard[stream] = append(heard[stream], string(m.data))
		}
		want := map[string][]string{"1/0": counting(sent), "3/0": counting(sent), "3/1": {string(make([]byte, 500<<10))}}
		wantSame(t, "all arrived once and in order", reflect.DeepEqual(heard, want), true)
		for _, b := range browsers {
			wantSame(t, "the last value", b.view()[codec.StateID{Origin: 3, Key: 1}], fmt.Sprint("3 ", sent-1))
			wantSame(t, "members", len(b.roster), 3)
			wantSame(t, "a change of host", slices.Contains(b.history, "host_changed"), false)
		}
	})
}

func TestAPassIsRefusedUnlessItIsRightAndCurrent(t *testing.T) {
	spoilers := map[string]func(*virtualBrowser){
		"another secret":        func(b *virtualBrowser) { b.pass = b.pass[:len(b.pass)-4] + "AAAA" },
		"no pass":               func(b *virtualBrowser) { b.pass = "" },
		"an earlier attempt":    func(b *virtualBrowser) { b.attempt = 0 },
		"ahead of the snapshot": func(b *virtualBrowser) { b.since, b.attempt = 2, 2 },
	}
	for name, spoil := range spoilers {
		w := newWorld(t, 1, withRoomsFile(t, Config{}))
		b := w.browsersWith(allFeatures, 1)[0]
		b.carryOn()
		w.run(time.Second)
		w.upgrade()
		honest := *b
		spoil(b)
		b.carryOn()
		w.run(time.Second)
		wantSame(t, name, b.last["closed"].Reason, codec.SeatNotFound)
		honest.carryOn()
		w.run(time.Second)
		wantSame(t, name+": the seat's own client is taken", honest.ready, true)
	}
}

func TestAnotherLoneRelayDoesNotEndTheSearch(t *testing.T) {
	w := newWorld(t, 1, withRoomsFile(t, Config{}))
	c, own := w.members("r", 1, goodLink)[0], w.config
	w.saveRooms()
	w.config.RoomsFile, w.config.Node = "", "other"
	w.restart()
	w.run(5 * time.Second)
	w.config = own
	w.restart()
	w.run(2 * time.Second)
	wantSame(t, "times carried on", c.Stats(w.now).CarriedOn, 1)
}

func TestAnEmbeddersValueGoesWithItsRoom(t *testing.T) {
	var story []string
	tell := func(words ...any) { story = append(story, fmt.Sprint(words...)) }
	hooks := Hooks{
		OnSave: func(*Room) ([]byte, error) { tell("save"); return []byte("score 7"), nil },
		OnRestore: func(r *Room, value []byte) error {
			tell("restore ", string(value), " ", len(r.Members()))
			return r.Send(codec.Message{Data: value, Mode: codec.Ordered})
		},
		OnRoomCreated: func(*Room) { tell("created") },
		OnJoined:      func(*Room, Member) { tell("joined") },
		OnLeft:        func(*Room, Member, codec.Reason) { tell("left") },
		OnRoomClosed:  func(_ *Room, reason codec.Reason) { tell("closed ", string(reason)) },
	}
	w := newWorld(t, 1, withRoomsFile(t, Config{Hooks: hooks}))
	m := w.members("r", 2, goodLink)
	w.upgrade()
	handle := w.server.Room("", "r").Members()[0].Session
	w.run(2 * time.Second)
	wantSame(t, "the hooks", fmt.Sprintf("%q", story), `["created" "joined" "joined" "save" "closed moved" "restore score 7 2"]`)
	m[1].wantTexts("score 7")

	wantSame(t, "the member's handle", w.server.Room("", "r").Members()[0].Session, handle)
	handle.Close(codec.Kicked)
	w.run(time.Second)
	m[0].wantLast(player.Closed, codec.Kicked)
}

func TestARoomWhoseHookFailsEndsAlone(t *testing.T) {
	failsFor := func(name string, r *Room) error {
		if r.Name() == name {
			return errors.New("no database")
		}
		return nil
	}
	w := newWorld(t, 1, withRoomsFile(t, Config{Hooks: Hooks{
		OnSave:    func(r *Room) ([]byte, error) { return nil, failsFor("unsaved", r) },
		OnRestore: func(r *Room, _ []byte) error { return failsFor("unrestored", r) },
	}}))
	unsaved, unrestored, sound := w.members("unsaved", 1, goodLink)[0], w.members("unrestored", 1, goodLink)[0], w.members("r", 1, goodLink)[0]
	w.upgrade()
	w.run(3 * time.Second)
	unsaved.wantLast(player.Closed, codec.Shutdown)
	unrestored.wantLast(player.Closed, codec.Shutdown)
	wantSame(t, "the sound room's member has carried on", sound.Stats(w.now).CarriedOn, 1)
	wantSame(t, "rooms", len(w.server.Rooms()), 1)
}

func TestADrainTellsItsDeadlineAndAShutdownNoNewHost(t *testing.T) {
	w := newWorld(t, 1, Config{})
	m := w.members("r", 4, goodLink)
	m[3].setLink(narrowLink(20 << 10))
	forgetEvents(m...)
	w.server.beginDrain(w.now + time.Minute)
	w.run(time.Second)
	if left := m[1].wantLast(player.Notice, codec.Draining).DeadlineMillis; left < 59_900 || left > 60_000 {
		t.Errorf("the deadline is in %d ms", left)
	}
	m[1].send(codec.Message{Data: make([]byte, 10<<10), Mode: codec.Ordered})
	w.run(100 * time.Millisecond)
	w.server.closeSessions(shutdownLinger)
	w.run(3 * time.Second)
	for _, c := range m {
		c.wantLast(player.Closed, codec.Shutdown)
		wantSame(t, "changes of host", len(c.eventsOf(player.HostChanged)), 0)
	}
}
