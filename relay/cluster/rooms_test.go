package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tickrelay/tickrelay/client"
	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay"
)

// instances counts the players in each room.
func instances(players []*client.Client) map[string]int {
	members := map[string]int{}
	for _, player := range players {
		members[player.Room().Instance]++
	}
	return members
}

func TestRacingClientsMeetInOneRoomForEachName(t *testing.T) {
	c := newCluster(t, 3, 0)
	players, failures := c.race(200, func(i int) client.JoinRequest { return client.JoinRequest{Room: fmt.Sprint("salle é: ", i%20, ".>")} })
	c.must(errors.Join(failures...))
	rooms, codes := instances(players), map[string]bool{}
	for _, node := range c.nodes {
		for _, room := range node.Rooms() {
			if codes[room.Info().Code] = true; rooms[room.Info().Instance] != 10 {
				t.Errorf("%q has %d of its 10 clients", room.Name(), rooms[room.Info().Instance])
			}
		}
	}
	if len(rooms) != 20 || len(codes) != 20 {
		t.Errorf("%d rooms with %d codes, want 20", len(rooms), len(codes))
	}
}

func TestOneOfManyCreatorsWins(t *testing.T) {
	c := newCluster(t, 3, 0)
	_, failures := c.race(18, func(int) client.JoinRequest { return client.JoinRequest{Room: "final", How: codec.CreateNew} })
	losers := slices.DeleteFunc(failures, func(err error) bool { return err == nil })
	if len(losers) != 17 {
		t.Fatalf("%d of 18 were refused", len(losers))
	}
	for _, err := range losers {
		c.want(err, codec.RoomExists)
	}
	for _, node := range c.nodes {
		_, err := node.CreateRoom(relay.RoomSpec{Name: "final"})
		c.want(err, codec.RoomExists)
	}
	c.open(c.nodes[0], relay.RoomSpec{Name: "final", Game: "another"})
}

func TestRoomsSpreadFromOneNode(t *testing.T) {
	c := newCluster(t, 3, 0)
	all := c.nodes
	c.nodes = all[2:] // the last to join has seen the others
	_, failures := c.race(48, func(i int) client.JoinRequest {
		if i%4 == 0 {
			return client.JoinRequest{How: codec.CreateNew}
		}
		return client.JoinRequest{Room: fmt.Sprint(i)}
	})
	c.must(errors.Join(failures...))
	for i, node := range all {
		if rooms := len(node.Rooms()); rooms > 24 || rooms == 0 {
			t.Errorf("node %d has %d of 48 rooms", i, rooms)
		}
	}
}

func TestCodesAndPasswordsWorkThroughAnyNode(t *testing.T) {
	c := newCluster(t, 2, 0)
	const password = "correct-horse"
	room := c.open(c.nodes[0], relay.RoomSpec{Name: "private", Password: password})
	code := room.Info().Code
	guest := c.join(c.nodes[1], client.JoinRequest{Code: strings.ToLower(code[:3] + "-" + code[3:]), Password: password})
	if guest.Room().Instance != room.Info().Instance || guest.RelayKey() != c.nodes[0].PublicKey() {
		t.Errorf("the guest is in %+v", guest.Room())
	}
	c.refused(c.nodes[1], client.JoinRequest{Room: "private", Password: "wrong"}, codec.WrongPassword)
	c.refused(c.nodes[1], client.JoinRequest{Room: "none", How: codec.JoinExisting}, codec.RoomNotFound)
	c.refused(c.nodes[1], client.JoinRequest{Code: "*.>é.."}, codec.RoomNotFound)
	_, err := c.ask(c.nodes[1], client.Config{Game: "another"}, client.JoinRequest{Code: code, Password: password})
	c.want(err, codec.RoomNotFound)

	bucket := c.bucket()
	keys, err := bucket.Keys(c.ctx)
	c.must(err)
	for _, key := range keys {
		entry, err := bucket.Get(c.ctx, key)
		if c.must(err); strings.Contains(string(entry.Value()), password) {
			t.Errorf("%s holds the password", key)
		}
	}
}

func TestWrongCodesCountOnEveryNode(t *testing.T) {
	c := newCluster(t, 3, 0)
	code := c.open(c.nodes[0], relay.RoomSpec{}).Info().Code
	all := c.nodes
	c.nodes = all[1:2]
	_, failures := c.race(40, func(int) client.JoinRequest { return client.JoinRequest{Code: "2222222"} })
	answered := 0
	for _, err := range failures {
		if errors.Is(err, codec.RoomNotFound) {
			answered++
		} else {
			c.want(err, codec.RateLimited)
		}
	}
	if answered < 10 || answered > 20 { // the burst, and one for each 5 s that the test took
		t.Errorf("%d of 40 simultaneous guesses were answered", answered)
	}
	c.eventually("a node that heard no guess refused even the right code", func() bool {
		_, _ = c.try(all[1], client.Config{}, client.JoinRequest{Code: "2222222"}) // keeps the quota spent
		player, err := c.try(all[2], client.Config{}, client.JoinRequest{Code: code})
		if err == nil {
			c.must(player.Close())
		}
		return errors.Is(err, codec.RateLimited)
	})
}

func TestListingSpansTheCluster(t *testing.T) {
	c := newCluster(t, 3, 0)
	var want []string
	for i := range 14 {
		name := fmt.Sprintf("room-%02d", i)
		c.open(c.nodes[i/5], relay.RoomSpec{Name: name, Options: codec.RoomOptions{Hidden: i == 7}})
		if i != 7 {
			want = append(want, name)
		}
	}
	c.open(c.nodes[0], relay.RoomSpec{Name: "other game", Game: "another"})
	c.open(c.nodes[0], relay.RoomSpec{Name: "other version", Version: "2"})
	for _, node := range c.nodes {
		player := c.connect(node, client.Config{})
		c.eventually("the pages held every room once, in order, without its code", func() bool {
			return slices.EqualFunc(c.listed(player, client.ListRequest{Limit: 3}), want, func(info codec.RoomInfo, name string) bool {
				return info.Name == name && info.Code == ""
			})
		})
	}
	night, player := codec.Properties{"map": "night"}, c.connect(c.nodes[2], client.Config{})
	c.must(c.join(c.nodes[1], client.JoinRequest{Room: "room-01"}).SetRoomProperties(night, nil).Wait(c.ctx))
	c.eventually("the listing showed the member and the property", func() bool {
		rooms := c.listed(player, client.ListRequest{Filter: night})
		return len(rooms) == 1 && rooms[0].Name == "room-01" && rooms[0].Members == 1
	})
}

func TestQuickMatchSpansTheClusterAndNeverOverfills(t *testing.T) {
	c := newCluster(t, 3, 0)
	duel := codec.Properties{"mode": "duel"}
	waiting := c.open(c.nodes[0], relay.RoomSpec{Options: codec.RoomOptions{Capacity: 2, Properties: duel}})
	player := c.connect(c.nodes[1], client.Config{})
	c.eventually("the room was listed", func() bool { return len(c.listed(player, client.ListRequest{})) == 1 })
	if got := c.join(c.nodes[1], client.JoinRequest{How: codec.QuickMatch, Filter: duel}).Room(); got.Name != waiting.Name() {
		t.Errorf("matched into %+v", got)
	}
	players, failures := c.race(48, func(int) client.JoinRequest {
		return client.JoinRequest{How: codec.QuickMatch, Options: codec.RoomOptions{Capacity: 4}}
	})
	c.must(errors.Join(failures...))
	rooms := instances(players)
	for _, members := range rooms {
		if members > 4 {
			t.Errorf("a room of 4 has %d members", members)
		}
	}
	if len(rooms) > 12+2 { // each node may have one that is not full
		t.Errorf("48 players are in %d rooms of 4", len(rooms))
	}
}

func TestAClosedRoomLeavesNothingBehind(t *testing.T) {
	c := newCluster(t, 2, failureLease())
	for range 3 { // its own node need not wait for the keys to go
		c.open(c.nodes[0], relay.RoomSpec{Name: "again"}).Close("")
	}
	c.takeOver(c.nodes[1], "again").Close("")
	c.open(c.nodes[1], relay.RoomSpec{Name: "orphan"})
	c.nodes[1].member.Close()
	stream := c.jetStream()
	c.eventually("the bucket held one lease, and no marker", func() bool {
		bucket, err := stream.Stream(c.ctx, "KV_tickrelay")
		c.must(err)
		return bucket.CachedInfo().State.Msgs == 1
	})
}

func TestADrainingNodeKeepsItsRoomsAndTakesNoMore(t *testing.T) {
	c := newCluster(t, 2, 0)
	old, fresh := c.nodes[0], c.nodes[1]
	room := c.open(old, relay.RoomSpec{Name: "match"})
	members := []*client.Client{c.join(old, client.JoinRequest{Room: "match"})}
	drained := make(chan struct{})
	go func() { old.Drain(c.ctx); close(drained) }()
	c.eventually("it drained", old.Draining)

	members = append(members, c.join(fresh, client.JoinRequest{Code: room.Info().Code}), c.join(old, client.JoinRequest{Room: "match"}))
	if got := instances(members)[room.Info().Instance]; got != 3 {
		t.Errorf("%d of 3 are in the draining node's room", got)
	}
	_, failures := c.race(8, func(i int) client.JoinRequest { return client.JoinRequest{Room: fmt.Sprint("new-", i)} })
	if c.must(errors.Join(failures...)); len(old.Rooms()) != 1 || len(fresh.Rooms()) != 8 {
		t.Errorf("the draining node has %d rooms, and the other %d", len(old.Rooms()), len(fresh.Rooms()))
	}
	for _, member := range members {
		_ = member.Close() // the last may meet the shutdown
	}
	<-drained
	old.member.Close()
	c.takeOver(fresh, "match")
}

func TestHooksRunOnTheRoomsNode(t *testing.T) {
	c := newCluster(t, 0, 0)
	var created, tickets atomic.Int32
	for range 2 {
		c.addNode(relay.Config{Hooks: relay.Hooks{
			OnConnect: func(_ context.Context, request *relay.ConnectRequest) error {
				if strings.HasPrefix(string(request.Ticket), "tickrelay-cluster:") {
					tickets.Add(1)
				}
				return nil
			},
			OnCreate: func(_ context.Context, _ *relay.Session, spec *relay.RoomSpec) error {
				created.Add(1)
				spec.Name = "taken"
				return nil
			},
		}})
	}
	c.open(c.nodes[1], relay.RoomSpec{Name: "taken"})
	c.refused(c.nodes[1], client.JoinRequest{Room: "renamed"}, codec.RoomExists)
	if created.Load() == 0 || tickets.Load() == 0 || len(c.nodes[0].Rooms()) != 0 {
		t.Errorf("OnCreate ran %d times, and OnConnect saw %d tickets", created.Load(), tickets.Load())
	}
}

func TestAWebSocketClientIsRedirectedToAWebSocket(t *testing.T) {
	c := newCluster(t, 2, 0)
	room := c.open(c.nodes[0], relay.RoomSpec{Name: "arena"})
	player, err := client.Connect(c.nodes[1].webSocket, client.Config{
		ConnectTimeout: patience,
		Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
			if network != "tcp" {
				return nil, errors.New("UDP is blocked")
			}
			return new(net.Dialer).DialContext(ctx, network, address)
		},
	})
	c.must(err)
	defer player.Close()
	c.eventually("it joined", func() bool {
		err = player.Join(client.JoinRequest{Room: "arena"}).Wait(c.ctx)
		return !errors.Is(err, codec.TryAgain)
	})
	if c.must(err); player.Room().Instance != room.Info().Instance {
		t.Errorf("it is in %+v", player.Room())
	}
}
