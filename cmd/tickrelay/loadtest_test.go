package main

import (
	"encoding/json"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay"
)

func (r *toolRun) loadReport(t *testing.T) (report map[string]any) {
	t.Helper()
	if err := json.Unmarshal(r.out.Bytes(), &report); err != nil {
		t.Fatalf("%v in %s", err, &r.out)
	}
	return report
}

func TestLoadtestReportsInJSON(t *testing.T) {
	t.Parallel()
	run := newToolRun(t, strings.Fields("loadtest --bots 4 --mode ordered --loss 0.1 --warmup 0s --duration 1s --json")...).begin(t).wantExit(t, 0)
	report := run.loadReport(t)
	for field, want := range map[string]float64{"bots": 4, "offered_per_s": 144, "delivered": 1, "corrupt": 0, "duplicates": 0, "out_of_order": 0, "disconnects": 0} {
		if report[field] != want {
			t.Errorf("%s is %v, want %v", field, report[field], want)
		}
	}
	latency, usage := report["latency_ms"].(map[string]any), report["relay"].(map[string]any)
	for i, figure := range []any{report["sent_per_s"], report["deliveries_per_s"], latency["p50"], latency["p99"], latency["max"], usage["peak_memory_bytes"]} {
		if n, _ := figure.(float64); n <= 0 {
			t.Errorf("figure %d is %v in %s", i, figure, &run.out)
		}
	}
	if usage["includes_swarm"] != false || run.log.Len() > 0 {
		t.Errorf("want a relay in its own process, and no progress without a terminal: %v %q", usage, &run.log)
	}
}

func TestLoadtestExitsWith1OnCorruption(t *testing.T) {
	t.Parallel()
	server := startToolRelay(t, relay.Config{Hooks: relay.Hooks{OnMessage: func(_ *relay.Room, _ relay.Member, m *codec.Message) bool {
		m.Data[0]++
		return true
	}}})
	run := newToolRun(t, "loadtest", "--addr", server.URL(), "--bots", "2", "--warmup", "0s", "--duration", "1s", "--json").begin(t).wantExit(t, 1)
	if corrupt, _ := run.loadReport(t)["corrupt"].(float64); corrupt == 0 {
		t.Errorf("no corruption in %s", &run.out)
	}
}

func TestLoadtestReportsAfterCtrlC(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a process cannot be sent an interrupt")
	}
	t.Parallel()
	sending := make(chan struct{}, 1)
	server := startToolRelay(t, relay.Config{Hooks: relay.Hooks{OnMessage: func(*relay.Room, relay.Member, *codec.Message) bool {
		select {
		case sending <- struct{}{}:
		default:
		}
		return true
	}}})
	run := newToolRun(t, "loadtest", "--addr", server.URL(), "--bots", "2", "--warmup", "0s", "--duration", "1h").begin(t)
	select {
	case <-sending:
	case <-time.After(time.Minute):
		t.Fatal("no bot sent anything")
	}
	if err := run.Process.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	if out := run.wantExit(t, 0).out.String(); !strings.Contains(out, "(interrupted)") || !strings.Contains(out, "latency") {
		t.Errorf("printed %s", out)
	}
}

func TestLoadtestFindsTheCapacity(t *testing.T) {
	t.Parallel()
	server := startToolRelay(t, relay.Config{MaxRoomSize: 3})
	flags := "loadtest --find-max --bots 3 --mode ordered --max-p99 1m --min-delivered 0.01 --warmup 0s --duration 200ms --json --addr " + server.URL()
	report := newToolRun(t, strings.Fields(flags)...).begin(t).wantExit(t, 0).loadReport(t)
	if limit, _ := report["limited_by"].(string); report["bots"] != 3.0 || !strings.Contains(limit, "room_full") {
		t.Errorf("found %v bots, limited by %s", report["bots"], limit)
	}
}

func TestLoadtestRefusesBadFlags(t *testing.T) {
	t.Parallel()
	for flags, want := range map[string]string{
		"--bots 0": "bots", "--room-size 0": "room-size", "--rate 1000": "rate", "--payload 20000": "16384", "--mode fast": "sequenced",
		"--duration 0s": "duration", "--loss 10": "loss", "--network dialup": "wifi", "--find-max --min-delivered 99": "delivery target",
	} {
		run := newToolRun(t, strings.Fields("loadtest "+flags)...).begin(t).wantExit(t, 2)
		if !strings.Contains(run.log.String(), want) || run.out.Len() > 0 {
			t.Errorf("%s: printed %q and %q", flags, &run.out, &run.log)
		}
	}
}
