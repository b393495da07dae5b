package main

import (
	"context"
	"testing"
	"time"

	"github.com/tickrelay/tickrelay/client"
)

func TestPeersEndInTheSameStateUnderLoss(t *testing.T) {
	const ticks = 90
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	peers, err := match(ctx, ticks, client.Conditions{Loss: 0.2, Delay: 15 * time.Millisecond, Jitter: 10 * time.Millisecond})
	if err != nil {
		t.Fatal(err)
	}
	var want state
	for tick := range ticks {
		var inputs [2]byte
		for _, peer := range peers {
			inputs[peer.side] = peer.local[tick]
		}
		want = want.step(inputs)
	}
	if peers[0].present() != want || peers[1].present() != want {
		t.Errorf("the peers end in %v and %v, and their inputs lead to %v", peers[0].present(), peers[1].present(), want)
	}
	if peers[0].rollbacks+peers[1].rollbacks == 0 {
		t.Error("nobody rolled back")
	}
}
