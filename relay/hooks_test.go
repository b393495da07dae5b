package relay

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/player"
)

// gates returns, by name, hooks of which one decides as decide does.
func gates(decide func(ctx context.Context) error) map[string]Hooks {
	return map[string]Hooks{
		"OnConnect": {OnConnect: func(ctx context.Context, _ *ConnectRequest) error { return decide(ctx) }},
		"OnCreate":  {OnCreate: func(ctx context.Context, _ *Session, _ *RoomSpec) error { return decide(ctx) }},
		"OnJoin":    {OnJoin: func(ctx context.Context, _ *Room, _ *Session, _ []byte) error { return decide(ctx) }},
	}
}

func TestAHooksRefusalReachesTheClient(t *testing.T) {
	for want, decide := range map[string]func(context.Context) error{
		"no_ticket":          func(context.Context) error { return codec.Reason("no_ticket") },
		"no_ticket: buy one": func(context.Context) error { return fmt.Errorf("db: %w", codec.Reason("no_ticket").With("buy one")) },
		"refused":            func(context.Context) error { return errors.New("the database's password is wrong") },

		"try_again: the relay took too long to decide": func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() },
	} {
		for name, hooks := range gates(decide) {
			w := newWorld(t, 1, Config{Hooks: hooks, HookTimeout: time.Millisecond})
			c := w.guest()
			_, err := c.call(joinNamed("x"))
			w.run(time.Second)
			wantSame(t, name, fmt.Sprint(err), want)
			wantSame(t, name+" ended the session", c.Err() != nil, name == "OnConnect")
			wantSame(t, name+" left rooms", len(w.server.Rooms()), 0)
		}
	}
}

func TestClientsFollowABoundedNumberOfRedirects(t *testing.T) {
	left := 0
	for name, hooks := range gates(func(context.Context) error {
		if left--; left < 0 {
			return nil
		}
		return &Redirect{Address: "192.0.2.1:7777"}
	}) {
		w := newWorld(t, 1, Config{Hooks: hooks})
		left = 4
		w.guest().enters(joinNamed("x"))
		wantSame(t, name+"'s handshakes", w.server.Stats().Handshakes, 5)
		left = 5
		w.guest().mustBeRefused(joinNamed("y"), codec.TooManyRedirects)
	}
}

func TestHooksSeeWhatTheClientPresentsAndShapeItsRoom(t *testing.T) {
	var seen []string
	w := newWorld(t, 1, Config{Hooks: Hooks{
		OnConnect: func(_ context.Context, r *ConnectRequest) error {
			seen, r.User, r.Rooms = append(seen, r.Session.Name(), r.Token, string(r.Data)), "u1", []string{"x", "team-*"}
			return nil
		},
		OnCreate: func(_ context.Context, s *Session, spec *RoomSpec) error {
			seen, spec.Options.Capacity, spec.Game = append(seen, s.User(), spec.Name), 3, "ignored"
			return nil
		},
		OnJoin: func(_ context.Context, r *Room, _ *Session, data []byte) error {
			seen = append(seen, r.Name(), string(data))
			return nil
		},
	}})
	c := w.guestAs(codec.Control{Name: "ann", Token: "t", Data: []byte("hello")}).enters(&codec.Control{Op: codec.OpJoin, Room: "x", Data: []byte("deck")})
	wantSame(t, "seen", strings.Join(seen, " "), "ann t hello u1 x x deck")
	wantSame(t, "capacity", w.server.Room("", "x").Info().Capacity, 3)
	wantSame(t, "user", c.Room().Members[1].User, "u1")
	other, err := w.server.CreateRoom(RoomSpec{Name: "other"})
	wantNoError(t, err)
	c.mustBeRefused(joinNamed("xy"), codec.Unauthorized)
	c.mustBeRefused(joinNamed("other"), codec.Unauthorized)
	c.mustBeRefused(&codec.Control{Op: codec.OpJoin, Code: other.Info().Code}, codec.Unauthorized)
	wantSame(t, "listed rooms", len(c.must(&codec.Control{Op: codec.OpList}).Rooms), 1)
	c.enters(joinNamed("team-red"))
}

func TestOnMessagePassesChangesAndDrops(t *testing.T) {
	w := newWorld(t, 1, Config{Hooks: Hooks{OnMessage: func(_ *Room, from Member, m *codec.Message) bool {
		switch string(m.Data) {
		case "change":
			m.Data = fmt.Appendf(nil, "changed for member %d", from.ID)
		case "inflate":
			m.Data = make([]byte, 1<<20+1)
		case "whisper":
			m.To = codec.Target{Audience: codec.Listed, Members: []codec.MemberID{3}}
		}
		return !bytes.HasPrefix(m.Data, []byte("drop"))
	}}})
	m := w.members("x", 3, goodLink)
	// More is dropped than a channel has credit for.
	for _, text := range []string{"pass", "drop" + strings.Repeat(".", 300<<10), "change", "inflate", "whisper", "end"} {
		m[0].says(text)
	}
	w.run(5 * time.Second)
	m[1].wantTexts("pass", "changed for member 1", "end")
	m[2].wantTexts("pass", "changed for member 1", "whisper", "end")
	wantSame(t, "drops", w.server.Stats().Drops["hook"], 2)
}

// observers returns every hook that observes. Each calls note with its name and its facts.
func observers(note func(r *Room, hook string, facts ...any)) Hooks {
	return Hooks{
		OnRoomCreated:  func(r *Room) { note(r, "OnRoomCreated") },
		OnJoined:       func(r *Room, m Member) { note(r, "OnJoined", m.ID) },
		OnMessage:      func(r *Room, m Member, _ *codec.Message) bool { note(r, "OnMessage", m.ID); return true },
		OnTick:         func(r *Room, _ uint64) { note(r, "OnTick") },
		OnLeft:         func(r *Room, m Member, why codec.Reason) { note(r, "OnLeft", m.ID, why) },
		OnBackpressure: func(r *Room, m Member, lagging bool) { note(r, "OnBackpressure", m.ID, lagging) },
		OnRoomClosed:   func(r *Room, why codec.Reason) { note(r, "OnRoomClosed", why) },
	}
}

// playEveryHook takes the room through a life in which every hook runs, as far as the room lasts.
func playEveryHook(w *world, room string) (first *virtualClient) {
	a, b := w.guest(), w.guest()
	for _, step := range []func(){
		func() { a.ask(joinNamed(room)) },
		func() { b.ask(&codec.Control{Op: codec.OpJoin, Room: room, How: codec.JoinExisting}) },
		func() { b.stalled = true; _ = a.Send(&codec.Message{Mode: codec.Ordered}); a.flush() },
		func() { _ = a.Send(&codec.Message{Mode: codec.Ordered}); a.flush() },
		func() { _ = a.Send(&codec.Message{Mode: codec.Ordered}); a.flush() },
		func() { b.stalled = false; b.service() },
		func() { b.ask(leaveRequest()) },
		func() { a.ask(leaveRequest()) },
	} {
		step()
		w.run(3 * time.Second)
	}
	return a
}

func TestObserversRunInOrderAndMayCallTheServer(t *testing.T) {
	var w *world
	var got []string
	w = newWorld(t, 1, Config{Hooks: observers(func(r *Room, hook string, facts ...any) {
		if r.Name() != "x" || hook == "OnTick" && len(got) > 0 || hook == "OnMessage" && slices.Contains(got, "OnMessage [1]") {
			return
		}
		got = append(got, strings.TrimSpace(fmt.Sprintln(hook, facts)))
		scratch, err := w.server.CreateRoom(RoomSpec{})
		wantNoError(t, err)
		scratch.Close("")
		for _, m := range r.Members() {
			_, _ = m.Session.Stats(), m.Session.Addr()
		}
		_, _, _ = w.server.Stats(), w.server.Rooms(), r.SetProperties(codec.Properties{"hook": hook})
	})})
	playEveryHook(w, "x")
	want := []string{
		"OnRoomCreated []", "OnJoined [1]", "OnJoined [2]", "OnMessage [1]", "OnBackpressure [2 true]", "OnBackpressure [2 false]",
		"OnLeft [2 left]", "OnLeft [1 left]", "OnRoomClosed [left]",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestOnTickSendsInItsOwnTick(t *testing.T) {
	w := newWorld(t, 1, Config{Hooks: Hooks{OnTick: func(r *Room, tick uint64) {
		wantNoError(t, r.Send(codec.Message{Data: numbered(int(tick), 8)}))
	}}})
	got := w.members("x", 1, goodLink)[0].eventsOf(player.Message)
	if len(got) < 55 {
		t.Fatalf("%d messages in a second", len(got))
	}
	for _, e := range got {
		wantSame(t, "tick", e.Tick, uint64(numberOf(e.Data)))
	}
}

func TestAPanicClosesOnlyItsRoom(t *testing.T) {
	for _, faulty := range []string{"OnRoomCreated", "OnJoined", "OnMessage", "OnTick", "OnLeft", "OnBackpressure", "OnRoomClosed"} {
		t.Run(faulty, func(t *testing.T) {
			var log bytes.Buffer
			closed := 0
			w := newWorld(t, 1, Config{Workers: 1, Logger: new(zerolog.New(&log)), Hooks: observers(func(r *Room, hook string, _ ...any) {
				if hook == "OnRoomClosed" {
					closed++
				}
				if hook == faulty && r.Name() == "x" {
					panic("oops")
				}
			})})
			bystanders := w.members("other", 2, goodLink)
			member := playEveryHook(w, "x")
			if faulty != "OnRoomCreated" && faulty != "OnRoomClosed" {
				member.wantLast(player.Left, codec.InternalError)
			}
			bystanders[0].says("fine")
			w.run(time.Second)
			bystanders[1].wantTexts("fine")
			wantSame(t, "the member's session", member.Err(), nil)
			wantSame(t, "closed rooms", closed, 1)
			wantSame(t, "logged panics", strings.Count(log.String(), `"hook":"`+faulty+`","panic":"oops"`), 1)
		})
	}
}

func TestAPanicAtAGateClosesOnlyItsSession(t *testing.T) {
	armed := false
	for name, hooks := range gates(func(context.Context) error {
		if armed {
			panic(errors.New("oops"))
		}
		return nil
	}) {
		var log bytes.Buffer
		w := newWorld(t, 1, Config{Hooks: hooks, Logger: new(zerolog.New(&log))})
		armed = false
		bystander := w.members("other", 1, goodLink)[0]
		armed = true
		c := w.guest()
		c.mustBeRefused(joinNamed("x"), codec.InternalError)
		w.run(time.Second)
		c.wantLast(player.Closed, codec.InternalError)
		wantSame(t, "the bystander", bystander.id(), 1)
		wantSame(t, "rooms", len(w.server.Rooms()), 1)
		wantSame(t, name+" is logged", strings.Contains(log.String(), `"hook":"`+name+`","panic":"oops"`), true)
	}
}

func TestClientsThatQuitDuringASlowHookLeaveNothingBehind(t *testing.T) {
	history := map[*Session]string{}
	w := newWorld(t, 1, Config{MaxRoomSize: 1024, Hooks: Hooks{
		OnConnect: tokenIsUser,
		OnJoin:    func(context.Context, *Room, *Session, []byte) error { return nil },
		OnJoined:  func(_ *Room, m Member) { history[m.Session] += "joined " },
		OnLeft:    func(_ *Room, m Member, _ codec.Reason) { history[m.Session] += "left" },
	}})
	w.hookTime = 200 * time.Millisecond
	room, err := w.server.CreateRoom(RoomSpec{Name: "x"})
	wantNoError(t, err)
	for i := range 1000 {
		c := w.guest()
		c.ask(joinNamed("x"))
		w.after(time.Duration(20+w.random.IntN(600))*time.Millisecond, func() {
			if c.dead = i%10 == 0; !c.dead {
				c.Abort(w.now, &codec.Error{Reason: codec.Left})
				c.flush()
			}
		})
		w.run(5 * time.Millisecond)
	}
	w.run(40 * time.Second)
	for _, events := range history {
		wantSame(t, "history", events, "joined left")
	}
	if len(history) < 100 || len(history) > 900 {
		t.Errorf("%d clients joined, so not both cases were tried", len(history))
	}
	wantSame(t, "seats", room.Info().Members, 0)
	wantSame(t, "sessions", w.server.Stats().Sessions, 0)
}
