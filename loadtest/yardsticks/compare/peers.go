//go:build linux

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"time"
)

var knownPeers = []string{floor, enet, nats}

func peerContenders(peers []string, load workload) []contender {
	var contenders []contender
	for _, peer := range peers {
		c := contender{name: peer, programs: []string{peer}}
		c.turn = func(ctx context.Context) (figures, error) { return runPeer(ctx, peer, load) }
		if peer == nats {
			c.programs = append(c.programs, natsServer)
		}
		contenders = append(contenders, c)
	}
	return contenders
}

// runPeer runs a yardstick, which brings its own bots and measures itself.
func runPeer(ctx context.Context, peer string, load workload) (figures, error) {
	format := "-rooms %d -room-size %d -hz %d -payload %d -seconds %d"
	if peer == enet {
		format = "%d %d %d %d %d"
	}
	cmd := command(ctx, peer, fmt.Sprintf(format, load.rooms, load.size, load.hz, payload, int(window/time.Second)))
	switch peer {
	case floor:
		cmd.Args = append(cmd.Args, "-cipher", "chacha")
	case nats:
		cmd.Args = append(cmd.Args, "-server", pathOf(natsServer))
	}
	output, err := cmd.Output()
	if err != nil {
		return nil, err
	}
	var report struct {
		Deliveries float64 `json:"deliveries_per_s"`
		Nanos      float64 `json:"cpu_ns_per_delivery"`
		Cores      float64 `json:"cpu_cores"`
	}
	if err := json.Unmarshal(output, &report); err != nil {
		return nil, err
	}
	measured := figures{cost: report.Nanos, coreShare: 100 * report.Cores}
	if peer != floor { // its bots count nothing
		measured[delivered], err = load.percentDelivered(report.Deliveries, leastWindowShare)
	}
	return measured, err
}
