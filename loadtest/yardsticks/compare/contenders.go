//go:build linux

package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	natsServer = "github.com/nats-io/nats-server/v2@v2.15.3"
	runLimit   = time.Minute
)

func built(name string) string { return filepath.Join(*buildDir, name) }

func command(ctx context.Context, program string, flags string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, strings.Fields(flags)...)
	cmd.Stderr = os.Stderr
	return cmd
}

func buildPeer(peer string) error {
	dir, err := filepath.Abs(*buildDir)
	if err = errors.Join(err, os.MkdirAll(dir, 0o755)); err != nil {
		return err
	}
	steps := []*exec.Cmd{exec.Command("go", "build", "-o", built(peer), "./"+peer)}
	if peer == "enet" {
		steps[0] = exec.Command("gcc", "-O2", "-o", built(peer), "enet/fanout.c", "-lenet")
	} else if _, err := os.Stat(built("nats-server")); peer == "nats" && err != nil {
		steps = append(steps, exec.Command("go", "install", natsServer))
	}
	for _, step := range steps {
		step.Env, step.Stderr = append(os.Environ(), "GOBIN="+dir), os.Stderr
		if err := step.Run(); err != nil {
			return err
		}
	}
	return nil
}

func runPeer(peer string, w workload) (float64, error) {
	ctx, cancel := context.WithTimeout(context.Background(), runLimit)
	defer cancel()
	format := "-rooms %d -room-size %d -hz %d -payload %d -seconds %d"
	if peer == "enet" {
		format = "%d %d %d %d %d"
	}
	cmd := command(ctx, built(peer), fmt.Sprintf(format, w.rooms, w.size, w.hz, payload, seconds))
	cmd.Args = append(cmd.Args, map[string][]string{"floor": {"-cipher", "chacha"}, "nats": {"-server", built("nats-server")}}[peer]...)
	output, err := cmd.Output()
	if err != nil {
		return 0, err
	}
	var result struct {
		Nanos float64 `json:"cpu_ns_per_delivery"`
	}
	err = json.Unmarshal(output, &result)
	return result.Nanos, err
}

// cpuTime reads another process's CPU clock, whose ID is made as clock_getcpuclockid(3) makes it.
func cpuTime(pid int) (time.Duration, error) {
	var now unix.Timespec
	err := unix.ClockGettime(int32(^pid<<3|2), &now)
	return time.Duration(now.Nano()), err
}

func runTickrelay(mode string, w workload) (float64, error) {
	ctx, cancel := context.WithTimeout(context.Background(), runLimit)
	defer cancel()
	relay := exec.CommandContext(ctx, *binary, "serve", "--listen", "127.0.0.1:0", "--tick-rate", strconv.Itoa(w.hz))
	banner, err := relay.StdoutPipe()
	if err == nil {
		err = relay.Start()
	}
	if err != nil {
		return 0, err
	}
	defer func() {
		cancel()
		_ = relay.Wait() // it was killed
	}()
	var address string
	if _, err := fmt.Fscanf(bufio.NewReader(banner), "listening on %s", &address); err != nil {
		return 0, fmt.Errorf("serve printed no address: %w", err)
	}

	var output bytes.Buffer
	swarm := command(ctx, *binary, fmt.Sprintf("loadtest --addr %s --bots %d --room-size %d --rate %d --payload %d --mode %s --duration %ds --json",
		address, w.rooms*w.size, w.size, w.hz, payload, mode, warmupSeconds+seconds))
	swarm.Stdout = &output
	if err := swarm.Start(); err != nil {
		return 0, err
	}
	time.Sleep(warmupSeconds * time.Second)
	before, errBefore := cpuTime(relay.Process.Pid)
	began := time.Now()
	time.Sleep(seconds * time.Second)
	after, errAfter := cpuTime(relay.Process.Pid)
	cores := float64(after-before) / float64(time.Since(began))
	if err := errors.Join(errBefore, errAfter, swarm.Wait()); err != nil {
		return 0, err
	}
	deliveries, err := steadyDeliveries(output.Bytes(), mode, w)
	return cores * 1e9 / deliveries, err
}

// steadyDeliveries returns a report's rate, unless the relay did not carry the whole load while its CPU was read.
func steadyDeliveries(output []byte, mode string, w workload) (float64, error) {
	var report struct {
		Deliveries  float64 `json:"deliveries_per_s"`
		JoinSeconds float64 `json:"join_s"`
	}
	if err := json.Unmarshal(output, &report); err != nil {
		return 0, err
	}
	least := 0.99
	if mode == "state" {
		least = 0.9 // a value that shares a tick with the next is superseded
	}
	if share := report.Deliveries / float64(w.rooms*w.size*(w.size-1)*w.hz); share < least || share > 1.01 {
		return 0, fmt.Errorf("%.1f%% of the offered load was delivered; is the machine busy?", 100*share)
	}
	if report.JoinSeconds >= warmupSeconds {
		return 0, fmt.Errorf("the bots took %.1f s to join, which is longer than the warm-up; is the machine busy?", report.JoinSeconds)
	}
	return report.Deliveries, nil
}
