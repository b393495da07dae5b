//go:build linux

package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// relay is a running `tickrelay serve`.
type relay struct {
	cmd     *exec.Cmd
	banner  *bufio.Scanner
	address string
}

func startRelay(ctx context.Context, program, flags string) (*relay, error) {
	cmd := command(ctx, program, "serve --listen 127.0.0.1:0 "+flags)
	cmd.Stderr = io.Discard
	banner, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	r := &relay{cmd: cmd, banner: bufio.NewScanner(banner)}
	if r.address, err = r.wordAfter("listening on "); err != nil {
		r.stop()
		return nil, err
	}
	return r, nil
}

// wordAfter reads on in the relay's banner, to the line that starts with prefix.
func (r *relay) wordAfter(prefix string) (string, error) {
	for r.banner.Scan() {
		if rest, found := strings.CutPrefix(r.banner.Text(), prefix); found {
			word, _, _ := strings.Cut(rest, " ")
			return word, nil
		}
	}
	return "", fmt.Errorf("%v did not print %q", r.cmd, prefix)
}

func (r *relay) stop() {
	_ = r.cmd.Process.Kill() // it may have ended
	_ = r.cmd.Wait()
}

// measure waits for span, and returns the relay's share of a core and its context switches meanwhile.
func (r *relay) measure(span time.Duration) (figures, error) {
	before, err := readUsage(r.cmd.Process.Pid)
	if err != nil {
		return nil, err
	}
	time.Sleep(span)
	after, err := readUsage(r.cmd.Process.Pid)
	if err != nil {
		return nil, err
	}
	seconds := after.at.Sub(before.at).Seconds()
	return figures{
		coreShare: 100 * (after.cpu - before.cpu).Seconds() / seconds,
		switches:  float64(after.switches-before.switches) / seconds,
	}, nil
}

func nanosPerDelivery(percentOfCore, deliveriesPerSecond float64) float64 {
	return percentOfCore / 100 * float64(time.Second) / deliveriesPerSecond
}

// usage is a process's running totals.
type usage struct {
	at       time.Time
	cpu      time.Duration
	switches int64
}

func readUsage(pid int) (usage, error) {
	var cpu unix.Timespec
	clock := int32(^pid<<3 | 2) // as clock_getcpuclockid(3) makes it
	if err := unix.ClockGettime(clock, &cpu); err != nil {
		return usage{}, fmt.Errorf("read the relay's CPU clock: %w", err)
	}
	u := usage{at: time.Now(), cpu: time.Duration(cpu.Nano())}
	threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", pid))
	if err != nil {
		return usage{}, err
	}
	for _, path := range threads {
		count, err := contextSwitches(path)
		if err != nil {
			return usage{}, err
		}
		u.switches += count
	}
	return u, nil
}

// contextSwitches adds a thread's voluntary switches to the others.
func contextSwitches(statusPath string) (total int64, err error) {
	status, err := os.ReadFile(statusPath)
	if err != nil {
		return 0, err
	}
	for line := range strings.Lines(string(status)) {
		_, field, found := strings.Cut(line, "voluntary_ctxt_switches:")
		if !found {
			continue
		}
		count, err := strconv.ParseInt(strings.TrimSpace(field), 10, 64)
		if err != nil {
			return 0, err
		}
		total += count
	}
	return total, nil
}
