//go:build linux

package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"time"
)

const (
	stateMode = "state"
	// The relay's CPU is read from this long after the swarm's start. The bots must have joined by then.
	swarmLead   = 2 * time.Second
	swarmWarmup = time.Second
)

// swarm is a load of today's `tickrelay loadtest`, whichever relay carries it.
type swarm struct {
	load        workload
	mode        string // unreliable, if empty
	timing      string // a flag that says when to send, or none
	mayOverload bool   // the machine may be too small for it
}

type swarmReport struct {
	Deliveries  float64                    `json:"deliveries_per_s"`
	JoinSeconds float64                    `json:"join_s"`
	Latency     struct{ P50, P99 float64 } `json:"latency_ms"`
}

func (s swarm) contender(name, program string) contender {
	return s.against(name, program, s.measureCost)
}

func (s swarm) delayContender(name, program string) contender {
	return s.against(name, program, s.measureDelay)
}

func (s swarm) against(name, program string, measure func(context.Context, *relay) (figures, error)) contender {
	turn := func(ctx context.Context) (figures, error) {
		r, err := startRelay(ctx, program, fmt.Sprintf("--tick-rate %d", s.load.hz))
		if err != nil {
			return nil, err
		}
		defer r.stop()
		return measure(ctx, r)
	}
	return contender{name: name, programs: []string{program, today}, turn: turn}
}

func (s swarm) measureDelay(ctx context.Context, r *relay) (figures, error) {
	output, err := s.command(ctx, r, window).Output()
	if err != nil {
		return nil, err
	}
	measured := figures{}
	_, err = s.addReport(measured, output)
	return measured, err
}

func (s swarm) measureCost(ctx context.Context, r *relay) (figures, error) {
	var output bytes.Buffer
	bots := s.command(ctx, r, swarmLead+window-swarmWarmup)
	bots.Stdout = &output
	if err := bots.Start(); err != nil {
		return nil, err
	}
	time.Sleep(swarmLead)
	measured, err := r.measure(window)
	if err := errors.Join(err, bots.Wait()); err != nil {
		return nil, err
	}
	report, err := s.addReport(measured, output.Bytes())
	if err != nil {
		return nil, err
	}
	if report.JoinSeconds >= swarmLead.Seconds() {
		return nil, fmt.Errorf("the bots took %.1f s to join, which is longer than the warm-up; is the machine busy?", report.JoinSeconds)
	}
	measured[cost] = nanosPerDelivery(measured[coreShare], report.Deliveries)
	return measured, nil
}

func (s swarm) command(ctx context.Context, r *relay, duration time.Duration) *exec.Cmd {
	return command(ctx, today, fmt.Sprintf(
		"loadtest --json --addr %s --bots %d --room-size %d --rate %d --payload %d --mode %s --warmup %v --duration %v %s",
		r.address, s.load.rooms*s.load.size, s.load.size, s.load.hz, payload, cmp.Or(s.mode, "unreliable"), swarmWarmup, duration, s.timing))
}

// addReport adds what the bots saw to measured. It fails if the relay did not carry their load.
func (s swarm) addReport(measured figures, output []byte) (report swarmReport, err error) {
	if err := json.Unmarshal(output, &report); err != nil {
		return report, err
	}
	measured[medianDelay] = report.Latency.P50
	measured[tailDelay] = report.Latency.P99
	measured[delivered], err = s.load.percentDelivered(report.Deliveries, s.leastShare())
	return report, err
}

func (s swarm) leastShare() float64 {
	switch {
	case s.mayOverload:
		return leastOverloadShare
	case s.mode == stateMode:
		return leastStateShare
	}
	return leastShare
}
