package cluster_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tickrelay/tickrelay/client"
	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay"
)

func TestGameTrafficWritesNothingToTheDirectory(t *testing.T) {
	c := newCluster(t, 2, 0)
	check := c.play(c.nodes...)
	for i, node := range c.nodes {
		player := c.connect(node, client.Config{})
		c.eventually("the other node's room was listed as it is", func() bool {
			rooms := c.listed(player, client.ListRequest{})
			return len(rooms) == 2 && rooms[1-i].Members == 2
		})
	}
	bucket := c.bucket()
	changes, err := bucket.WatchAll(c.ctx, jetstream.UpdatesOnly())
	c.must(err)
	for range 6 {
		if change := <-changes.Updates(); !strings.HasPrefix(change.Key(), "node.") {
			t.Errorf("%s was written", change.Key())
		}
	}
	check()
}

// TestDirectoryTraffic prints the figures of docs/cluster.md.
func TestDirectoryTraffic(t *testing.T) {
	if !*defaultTimings {
		t.Skip("a measurement, which make test-cluster runs")
	}
	const rooms = 100
	c := newCluster(t, 2, 0)
	writer, reader := c.nodes[0].link, c.nodes[1].link
	// measure returns the bytes that one node wrote, that it read, and that another read, each a second.
	measure := func(during func()) (rates [3]float64, seconds float64) {
		began, before := time.Now(), [3]int64{writer.Up.Load(), writer.Down.Load(), reader.Down.Load()}
		during()
		time.Sleep(4 * time.Second)
		seconds = time.Since(began).Seconds()
		for i, after := range [3]int64{writer.Up.Load(), writer.Down.Load(), reader.Down.Load()} {
			rates[i] = float64(after-before[i]) / seconds
		}
		return rates, seconds
	}
	idle, _ := measure(func() { time.Sleep(6 * time.Second) })
	t.Logf("idle: a node sends %.0f B/s, and receives %.0f B/s from 2 nodes", idle[0], idle[1])
	perRoom := func(what string, change func(i int)) {
		rates, seconds := measure(func() {
			for i := range rooms {
				change(i)
			}
		})
		extra := func(i int) float64 { return (rates[i] - idle[i]) * seconds / rooms }
		t.Logf("%s: its node sends %.0f B and receives %.0f B; each other node receives %.0f B", what, extra(0), extra(1), extra(2))
	}
	opened := make([]*relay.Room, rooms)
	perRoom("a room opens", func(i int) {
		opened[i] = c.open(c.nodes[0], relay.RoomSpec{Game: "arena", Options: codec.RoomOptions{Capacity: 8, Properties: codec.Properties{"map": "dunes", "mode": "duel"}}})
	})
	open, _ := measure(func() { time.Sleep(6 * time.Second) })
	t.Logf("idle with %d rooms: a node sends %.0f B/s", rooms, open[0])
	if open[0] > 2*idle[0] {
		t.Error("idle rooms cost traffic")
	}
	perRoom("a listing changes", func(i int) { c.must(opened[i].SetProperties(codec.Properties{"map": fmt.Sprintf("%05d", i)})) })
	seeker := c.connect(c.nodes[0], client.Config{Game: "arena"})
	perRoom("a name is looked up", func(i int) {
		time.Sleep(110 * time.Millisecond * time.Duration(min(i/40, 1))) // the session's quota of requests
		c.want(seeker.Join(client.JoinRequest{Room: fmt.Sprintf("%016d", i), How: codec.JoinExisting}).Wait(c.ctx), codec.RoomNotFound)
	})
	perRoom("a room closes", func(i int) { opened[i].Close("") })
}

// TestManyRoomsAreClaimedAgain prints figures of docs/cluster.md.
func TestManyRoomsAreClaimedAgain(t *testing.T) {
	if !*defaultTimings {
		t.Skip("a measurement, which make test-cluster runs")
	}
	const rooms = 2000
	c := newCluster(t, 2, 0)
	for i := range rooms {
		c.open(c.nodes[0], relay.RoomSpec{Name: fmt.Sprintf("%04d", i)})
	}
	c.nats.Forget()
	c.nats.Restart()
	restarted := time.Now()
	stream := c.jetStream()
	c.eventually("every name and code was written again", func() bool {
		bucket, _ := stream.Stream(c.ctx, "KV_tickrelay")
		return bucket != nil && bucket.CachedInfo().State.NumSubjects >= 2*rooms+2
	})
	t.Logf("%d rooms were claimed again %v after NATS came back empty", rooms, time.Since(restarted))
	c.join(c.nodes[1], client.JoinRequest{Room: "1999", How: codec.JoinExisting})
}
