package cluster_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/tickrelay/tickrelay/client"
	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay"
	"github.com/tickrelay/tickrelay/relay/admin"
)

// game is the room that play opens on its first node.
const game = "game-0"

// move repeats a move that was refused for the moment.
func (c *testCluster) move(from *testNode, name, to string) (movedTo string) {
	c.Helper()
	c.eventually("the room moved", func() bool {
		var err error
		if movedTo, err = from.MoveRoom(c.ctx, from.Room("", name), to); movedTo == "" && !errors.Is(err, codec.TryAgain) {
			c.Fatal(err)
		}
		return movedTo != ""
	})
	return movedTo
}

func (c *testCluster) holders(name string) (nodes []*testNode) {
	for _, n := range c.nodes {
		if n.Room("", name) != nil {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

func (c *testCluster) wantHolder(name string, node *testNode) {
	c.Helper()
	c.eventually("the room was on that node alone", func() bool { return slices.Equal(c.holders(name), []*testNode{node}) })
}

// spy hands each message on those subjects to a function, as anyone who reaches NATS could.
func (c *testCluster) spy(subjects string, see func(*nats.Msg)) *nats.Conn {
	c.Helper()
	conn, err := nats.Connect(c.nats.URL(), nats.Timeout(patience))
	c.must(err)
	c.Cleanup(conn.Close)
	_, err = conn.Subscribe(subjects, see)
	c.must(err)
	c.must(conn.FlushTimeout(patience))
	return conn
}

// atStep runs a function once, about when a move makes that request: 1 proposes, 2 offers and 3 commits.
func (c *testCluster) atStep(step int, do func()) (happened *atomic.Bool) {
	happened = new(atomic.Bool)
	c.spy("tickrelay.*.move.*", func(*nats.Msg) {
		if step--; step == 0 {
			do()
			happened.Store(true)
		}
	})
	return happened
}

func TestARoomMovesBackAndForthInMidGame(t *testing.T) {
	c := newCluster(t, 3, 0)
	check := c.play(c.nodes[0])
	code := c.nodes[0].Room("", game).Info().Code
	for turn := range 6 {
		from, to := c.nodes[turn%2], c.nodes[1-turn%2]
		if got := c.move(from, game, to.Addr().String()); got != to.Addr().String() {
			t.Fatalf("it moved to %s", got)
		}
		c.wantHolder(game, to)
	}
	c.move(c.nodes[0], game, c.nodes[1].Addr().String())
	for _, request := range []client.JoinRequest{{Code: code}, {Room: game}} {
		if room := c.join(c.nodes[2], request).Room(); room.Code != code || room.Host != 1 {
			t.Errorf("%+v leads to %+v", request, room)
		}
	}
	check()
}

func TestNATSNeverSeesAMovingRoomsData(t *testing.T) {
	const secret = "the treasure is under the third palm"
	c := newCluster(t, 2, 0)
	var mu sync.Mutex
	var seen []byte
	var requests []*nats.Msg
	conn := c.spy(">", func(m *nats.Msg) {
		mu.Lock()
		defer mu.Unlock()
		if seen = append(seen, m.Data...); strings.Contains(m.Subject, ".move.") {
			requests = append(requests, m)
		}
	})
	room := c.open(c.nodes[0], relay.RoomSpec{Name: "vault"})
	const entries = 1000 // more than one message of NATS holds
	for key := range uint32(entries) {
		c.must(room.WriteState(codec.StateID{Key: key}, bytes.Repeat([]byte(secret), 1024/len(secret)), nil))
	}
	c.move(c.nodes[0], "vault", "")
	c.must(conn.FlushTimeout(patience))
	c.eventually("the spy had seen the snapshot", func() bool {
		mu.Lock()
		defer mu.Unlock()
		return len(seen) > entries*1000
	})
	mu.Lock()
	leaked, recorded := bytes.Contains(seen, []byte(secret)), slices.Clone(requests)
	mu.Unlock()
	if leaked {
		t.Error("NATS has carried the state in the clear")
	}

	c.wantHolder("vault", c.nodes[1])
	c.nodes[1].Room("", "vault").Close("")
	c.eventually("the room closed", func() bool { return c.holders("vault") == nil })
	for _, m := range recorded {
		_, err := conn.Request(m.Subject, m.Data, patience)
		c.must(err)
	}
	if c.holders("vault") != nil {
		t.Error("a recording of the move has opened the room again")
	}
}

func TestADrainMovesItsRoomsAndTellsNobody(t *testing.T) {
	c := newCluster(t, 2, 0)
	c.moveRooms = true
	leaving := c.addNode(relay.Config{})
	var players []*client.Client
	for i := range 12 {
		c.open(leaving, relay.RoomSpec{Name: fmt.Sprint("room-", i)})
		players = append(players, c.join(leaving, client.JoinRequest{Room: fmt.Sprint("room-", i)}))
	}
	leaving.Drain(c.ctx)
	c.must(c.ctx.Err())
	for _, n := range c.nodes[:2] {
		if rooms := len(n.Rooms()); rooms < 3 {
			t.Errorf("a node has taken %d of 12 rooms", rooms)
		}
	}
	for _, p := range players {
		c.must(p.Send(c.ctx, codec.Message{Mode: codec.Ordered, To: codec.Target{Audience: codec.Everyone}}))
		for event := (client.Event{}); event.Type != client.Message; {
			var err error
			if event, err = p.Next(c.ctx); err != nil || event.Type == client.Notice || event.Type == client.Left {
				t.Fatalf("a player noticed: %+v %v", event, err)
			}
		}
	}
}

func TestARoomThatNoNodeTakesGoesOnAndHearsTheDeadline(t *testing.T) {
	c := newCluster(t, 0, 0)
	full := c.addNode(relay.Config{MaxRooms: 1})
	c.open(full, relay.RoomSpec{Name: "occupant"})
	c.moveRooms = true
	leaving := c.addNode(relay.Config{})
	room := c.open(leaving, relay.RoomSpec{Name: "stays"})
	player := c.join(leaving, client.JoinRequest{Room: "stays"})
	for node, reason := range map[string]codec.Reason{"": codec.TryAgain, "nowhere:1": codec.BadRequest, leaving.Addr().String(): codec.BadRequest} {
		_, err := leaving.MoveRoom(c.ctx, room, node)
		c.want(err, reason)
	}

	var draining sync.WaitGroup
	draining.Go(func() { leaving.Drain(c.ctx) })
	for event := (client.Event{}); event.Reason != codec.Draining; {
		var err error
		event, err = player.Next(c.ctx)
		if c.must(err); event.Reason == codec.Draining && (event.Deadline <= 0 || event.Deadline > 2*patience) {
			t.Errorf("the deadline is in %v", event.Deadline)
		}
	}
	c.wantHolder("stays", leaving)
	late := c.addNode(relay.Config{})
	draining.Wait()
	c.wantHolder("stays", late)
}

func TestARoomIsNeverLiveTwiceWhenNATSIsLostInMidMove(t *testing.T) {
	for step := 1; step <= 3; step++ {
		for cut, who := range []string{"sender", "receiver"} {
			t.Run(fmt.Sprint("step ", step, " ", who), func(t *testing.T) {
				c := newCluster(t, 0, 0)
				var restored atomic.Int32
				hooks := relay.Hooks{OnRestore: func(*relay.Room, []byte) error { restored.Add(1); return nil }}
				from, to := c.addNode(relay.Config{}), c.addNode(relay.Config{Hooks: hooks})
				check := c.play(from)
				happened := c.atStep(step, func() { c.nodes[cut].link.Cut(true) })
				var movedTo string
				c.eventually("a move was cut", func() bool {
					if movedTo == "" {
						movedTo, _ = from.MoveRoom(c.ctx, from.Room("", game), "")
					}
					return happened.Load() || movedTo != ""
				})
				c.eventually("the link was cut", happened.Load)
				holder, restores := from, int32(0)
				if movedTo != "" {
					holder, restores = to, 1
				}
				c.wantHolder(game, holder)
				c.nodes[cut].link.Cut(false)
				c.eventually("the name led to the room", func() bool {
					player, err := c.try(c.nodes[1-restores], client.Config{}, client.JoinRequest{Room: game, How: codec.JoinExisting})
					return err == nil && player.Room().Host == 1
				})
				check()
				if restored.Load() != restores || len(c.holders(game)) != 1 {
					t.Errorf("the move returned %q, and the room was restored %d times", movedTo, restored.Load())
				}
			})
		}
	}
}

func TestARoomGoesOnWhenItsReceiverDiesInMidMove(t *testing.T) {
	c := newCluster(t, 0, failureLease())
	receiver, address := c.startDoomedNode()
	var killed atomic.Bool
	from := c.addNode(relay.Config{Hooks: relay.Hooks{OnSave: func(*relay.Room) ([]byte, error) {
		killed.Store(true)
		return nil, receiver.Kill()
	}}})
	c.addNode(relay.Config{})
	check := c.play(from)
	_, address, _ = strings.Cut(address, "@")
	c.eventually("the room had stopped for the move", func() bool {
		if movedTo, _ := from.MoveRoom(c.ctx, from.Room("", game), address); movedTo != "" {
			t.Fatal("the room went to a dead node")
		}
		return killed.Load()
	})
	c.wantHolder(game, from)
	check()
}

func TestANameIsOneRoomsOrFreeWhenItsSenderDiesInMidMove(t *testing.T) {
	for step := 1; step <= 3; step++ {
		t.Run(fmt.Sprint("step ", step), func(t *testing.T) {
			c := newCluster(t, 2, failureLease())
			sender, _ := c.startDoomedNode()
			happened := c.atStep(2*step-1, func() { _ = sender.Kill() }) // it moves two rooms at once
			_, err := fmt.Fprintln(sender.input, "drain")
			c.must(err)
			c.eventually("the sender was killed", happened.Load)
			for _, name := range []string{"doomed", "probe"} {
				var codes []string
				for _, via := range c.nodes {
					c.eventually("the name could be joined", func() bool {
						player, err := c.try(via, client.Config{}, client.JoinRequest{Room: name})
						if err == nil {
							codes = append(codes, player.Room().Code)
						}
						return err == nil
					})
				}
				if codes[0] != codes[1] || len(c.holders(name)) != 1 {
					t.Errorf("%s has the codes %v, on %d nodes", name, codes, len(c.holders(name)))
				}
			}
		})
	}
}

func TestARestartedNodeKeepsItsRoomsNames(t *testing.T) {
	c := newCluster(t, 1, 0)
	config := relay.Config{RoomsFile: filepath.Join(t.TempDir(), "rooms")}
	first := c.addNode(config)
	check := c.play(first)
	code := first.Room("", game).Info().Code
	c.must(first.SaveRooms(c.ctx))
	first.member.Close()
	_, err := c.nodes[0].CreateRoom(relay.RoomSpec{Name: game})
	if err == nil {
		t.Fatal("the name was free during the restart")
	}
	config.Address = first.Addr().String()
	c.addNode(config)
	c.eventually("the name led to the room", func() bool {
		player, err := c.try(c.nodes[0], client.Config{}, client.JoinRequest{Room: game, How: codec.JoinExisting})
		return err == nil && player.Room().Code == code
	})
	check()
}

func TestTheAdminAPIMovesARoom(t *testing.T) {
	c := newCluster(t, 2, 0)
	c.open(c.nodes[0], relay.RoomSpec{Name: "cave"})
	handler, err := admin.New(c.nodes[0].Server, admin.Config{Token: "word"})
	c.must(err)
	ask := func(method, target string) *httptest.ResponseRecorder {
		request, answer := httptest.NewRequestWithContext(context.Background(), method, target, nil), httptest.NewRecorder()
		request.Header.Set("Authorization", "Bearer word")
		handler.ServeHTTP(answer, request)
		return answer
	}
	c.eventually("the move was counted", func() bool {
		ask(http.MethodPost, "/v1/room/move?name=cave")
		return strings.Contains(ask(http.MethodGet, "/metrics").Body.String(), `tickrelay_room_moves_total{outcome="moved"} 1`)
	})
	c.wantHolder("cave", c.nodes[1])
	if answer := ask(http.MethodPost, "/v1/room/move?name=cave"); answer.Code != http.StatusNotFound {
		t.Errorf("moving a room that has left: %d %s", answer.Code, answer.Body)
	}
}

// BenchmarkMove reports the longest silence that any of 16 members hears, while each sends every tick.
func BenchmarkMove(b *testing.B) {
	c := startCluster(b, 2, 0)
	c.open(c.nodes[0], relay.RoomSpec{Name: game})
	var longest atomic.Int64
	for range 16 {
		player := c.join(c.nodes[0], client.JoinRequest{Room: game})
		go c.sendEachTick(player)
		go c.timeSilences(player, &longest)
	}
	var pauses []time.Duration
	for turn := 0; b.Loop(); turn++ {
		time.Sleep(100 * time.Millisecond)
		longest.Store(0)
		c.move(c.nodes[turn%2], game, "")
		time.Sleep(500 * time.Millisecond)
		pauses = append(pauses, time.Duration(longest.Load()))
	}
	slices.Sort(pauses)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(pauses[len(pauses)/2].Seconds()*1000, "median-pause-ms")
	b.ReportMetric(pauses[len(pauses)-1].Seconds()*1000, "longest-pause-ms")
}

func (c *testCluster) sendEachTick(player *client.Client) {
	for player.Send(c.ctx, codec.Message{Mode: codec.Ordered, Data: make([]byte, 32)}) == nil && player.SetState(1, fmt.Append(nil, time.Now())) == nil {
		time.Sleep(time.Second / 60)
	}
}

// timeSilences raises longest to the longest gap between two messages of any one sender.
func (c *testCluster) timeSilences(player *client.Client, longest *atomic.Int64) {
	heard := map[codec.MemberID]time.Time{}
	for event, err := player.Next(c.ctx); err == nil; event, err = player.Next(c.ctx) {
		if event.Type != client.Message {
			continue
		}
		if last, known := heard[event.From]; known {
			gap := int64(time.Since(last))
			for seen := longest.Load(); gap > seen && !longest.CompareAndSwap(seen, gap); {
				seen = longest.Load()
			}
		}
		heard[event.From] = time.Now()
	}
}
