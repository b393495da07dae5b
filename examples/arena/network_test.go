package main

import (
	"errors"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/arena"
	"github.com/tickrelay/tickrelay/relay"
)

// party is some sessions on one relay, without windows.
type party struct {
	t        *testing.T
	server   *relay.Server
	sessions []*session
}

func newParty(t *testing.T, names ...string) *party {
	server, err := startRelay("127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	p := &party{t: t, server: server}
	for _, name := range names {
		p.join(name)
	}
	return p
}

func (p *party) join(name string) *session {
	s, err := join(p.server.URL(), name)
	if err != nil {
		p.t.Fatal(err)
	}
	p.t.Cleanup(s.close)
	p.sessions = append(p.sessions, s)
	p.until(name+" has joined", func(s *session) bool { return s.synced })
	return s
}

// until runs frames until something holds for every session.
func (p *party) until(what string, holds func(*session) bool) {
	p.t.Helper()
	eventually(p.t, what, func() bool {
		for _, s := range p.sessions {
			err := s.receive()
			if err == nil && s.synced {
				err = s.send(time.Now())
			}
			if err != nil {
				p.t.Fatal(err)
			}
		}
		return !slices.ContainsFunc(p.sessions, func(s *session) bool { return !holds(s) })
	})
}

func TestOfManyWhoTouchAGemOneWins(t *testing.T) {
	p := newParty(t)
	// A lone gem in a corner, out of reach of the spawns and of its own next place.
	key, corner := arena.GemProperties[0], arena.Point{X: 20, Y: 20}
	gems := codec.Properties{key: "20,20"}
	if _, err := p.server.CreateRoom(relay.RoomSpec{Name: arena.Room, Game: arena.Game, Options: codec.RoomOptions{Properties: gems}}); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"Ada", "Bo", "Cy", "Di"} {
		p.join(name)
	}
	for _, s := range p.sessions {
		s.me.pose = arena.Pose{X: corner.X, Y: corner.Y}
		if err := s.send(time.Now()); err != nil {
			t.Fatal(err)
		}
	}
	p.until("all have their answer", func(s *session) bool { return s.gems[key] != gems[key] && !pending(s.taking) })
	var winners []*player
	for _, s := range p.sessions {
		if _, err := s.taking.Result(); s.me.score > 0 {
			winners = append(winners, s.me)
		} else if !errors.Is(err, codec.Conflict) {
			t.Errorf("%s lost with %v", s.name, err)
		}
	}
	if len(winners) != 1 {
		t.Fatalf("%d winners", len(winners))
	}
	p.join("Late")
	p.until("all see the score", func(s *session) bool { return s.players[winners[0].id].score == 1 })
}

func TestBadBytesAreIgnoredAndTextStaysOneLine(t *testing.T) {
	p := newParty(t, "Ada", "Bo")
	ada, bo := p.sessions[0], p.sessions[1]
	p.until("Bo is seen", func(s *session) bool { return s.players[2] != nil && s.players[2].placed })
	p.sessions = p.sessions[:1]
	err := errors.Join(
		bo.client.SetState(arena.PoseKey, []byte("\x81\xa1x\xca\x7f\xc0\x00\x00")),
		bo.client.TrySend(codec.Message{Channel: arena.ChatChannel, Mode: codec.Ordered, Data: []byte{0xc1}}),
		bo.say("one\ntwo"),
	)
	if err != nil {
		t.Fatal(err)
	}
	bo.close()
	p.until("Bo has left", func(s *session) bool {
		if other := s.players[2]; other != nil && other.pose != arena.Spawn(2) {
			t.Errorf("Bo is at %v", other.pose)
		}
		return len(s.players) == 1
	})
	var log []string
	for _, line := range ada.log {
		log = append(log, line.name+" "+line.text)
	}
	if want := []string{"Bo joined", "Bo one two", "Bo left"}; !slices.Equal(log, want) {
		t.Errorf("got %q, want %q", log, want)
	}
}

func TestAWrongAddressGetsADialog(t *testing.T) {
	taken := newParty(t).server.Addr().String()
	for _, c := range []struct {
		address, title, text string
		host                 bool
	}{
		{"127.0.0.1:port", "Cannot join", "port", false},
		{taken, "Cannot host", "in use", true},
		{silentAddress(t), "Cannot join", "No relay answered", false},
	} {
		g := newGame("Ada", c.address)
		g.start(c.host)
		eventually(t, "the attempt ends", func() bool {
			g.keepUp()
			return g.session == nil
		})
		if g.dialog.title != c.title || !strings.Contains(g.dialog.text, c.text) {
			t.Errorf("%s: got %q, %q", c.address, g.dialog.title, g.dialog.text)
		}
	}
}

func silentAddress(t *testing.T) string {
	socket, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = socket.Close() })
	return socket.LocalAddr().String()
}
