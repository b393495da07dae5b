package cluster_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/tickrelay/tickrelay/client"
	"github.com/tickrelay/tickrelay/relay"
	"github.com/tickrelay/tickrelay/relay/internal/seam"
)

func TestAnOverloadedNodeGetsNoRooms(t *testing.T) {
	const slowRooms, newRooms = 3, 8
	c := newCluster(t, 0, 0)
	// By its share of sessions, it is by far the lighter node.
	slow := c.addNode(relay.Config{MaxSessions: 1 << 16, Hooks: relay.Hooks{OnTick: func(*relay.Room, uint64) { time.Sleep(20 * time.Millisecond) }}})
	healthy := c.addNode(relay.Config{MaxSessions: 64})
	for i := range slowRooms {
		c.open(slow, relay.RoomSpec{Name: fmt.Sprint("slow-", i)})
	}
	c.eventually("it was overloaded", seam.Of(slow.Server).Overload.Active)

	for i := range newRooms {
		c.join(c.nodes[i%2], client.JoinRequest{Room: fmt.Sprint("new-", i)})
	}
	if len(slow.Rooms()) != slowRooms || len(healthy.Rooms()) != newRooms {
		t.Errorf("the overloaded node has %d rooms, and the other %d", len(slow.Rooms()), len(healthy.Rooms()))
	}
}
