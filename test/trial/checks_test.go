//go:build linux

package main

import (
	"errors"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"
)

// What member 3 reports of a game without a fault. Member 1 is the killed host, and 2 its heir.
const goodReport = `joined 3 1 0 |member_joined 1 0 0 |member_joined 2 0 0 |state 1 1 1 round-1|state 1 1 0 1:0|synced 0 0 0 |` +
	`wrote 0 3 0 1:0|state 2 2 0 1:0|message 2 0 0 1|message 2 0 0 2|member_away 1 0 0 |host_changed 0 2 0 |message 2 0 1 BULK|` +
	`state 2 2 0 2:1|state_removed 0 1 0 |member_left 1 0 0 timeout|state 2 1 1 round-2|state 2 2 0 3:2|message 2 0 0 3|` +
	`stopped 0 0 0 |notice 0 0 0 draining|closed 0 0 0 shutdown`

const heirsReport = `joined 2 1 0 |member_joined 3 0 0 |sent 0 0 0 |sent 0 0 0 |sent 0 0 0 |wrote 0 2 0 3:2|wrote 0 1 1 round-2`

func replay(t *testing.T, report string) *ledger {
	l := newLedger("a member", goBots)
	for line := range strings.SplitSeq(strings.ReplaceAll(report, "BULK", string(bulk())), "|") {
		if line == "" {
			continue
		}
		e, err := parseEvent("0 " + line)
		if err != nil {
			t.Fatal(err)
		}
		l.record(e)
	}
	return l
}

func TestEachCheckPassesAGoodGameAndCatchesItsFaults(t *testing.T) {
	host, heir := replay(t, "joined 1 1 0 "), replay(t, heirsReport)
	messages, large := hasMessagesOf([]*ledger{heir}), hasBulkOf(heir)
	state := func(l *ledger) error { return hasStateOf([]*ledger{heir, l})(l) }
	roster := func(l *ledger) error {
		l.closed = strings.TrimPrefix(l.closed, "shutdown") // this check comes before the drain
		return knows([]*ledger{heir})(l)
	}
	for _, fault := range []struct {
		name      string
		check     check
		good, bad string
	}{
		{"first message lost", messages, "message 2 0 0 1", ""},
		{"middle message lost", messages, "message 2 0 0 2", ""},
		{"last message lost", messages, "message 2 0 0 3", ""},
		{"message doubled", messages, "message 2 0 0 3", "message 2 0 0 3|message 2 0 0 3"},
		{"messages reordered", messages, "0 1|message 2 0 0 2", "0 2|message 2 0 0 1"},
		{"message after leaving", messages, "timeout", "timeout|message 1 0 0 1"},
		{"large message lost", large, "message 2 0 1 BULK", ""},
		{"large message doubled", large, "BULK", "BULK|message 2 0 1 BULK"},
		{"large message damaged", large, "BULK", "BULK0"},
		{"last value lost", state, "state 2 2 0 3:2", ""},
		{"state goes backwards", state, "2:1", "2:1|state 2 2 0 1:0"},
		{"the dead host's position stays", state, "state_removed 0 1 0 ", ""},
		{"kept entry has the wrong owner", state, "state 2 1 1", "state 1 1 1"},
		{"nothing written", state, "wrote 0 3 0 1:0", ""},
		{"no new host", sawHosts(1, 2), "host_changed 0 2 0 ", ""},
		{"wrong new host", sawHosts(1, 2), "host_changed 0 2", "host_changed 0 3"},
		{"dead host stays", sawLeave(host, "timeout"), "member_left 1 0 0 timeout", ""},
		{"dead host never away", sawAway(host), "member_away 1 0 0 ", ""},
		{"nothing since the restart", hasHeardSince([]*ledger{heir}, time.UnixMicro(2)), "state 2 2 0 3:2", ""},
		{"restart with the wrong reason", wasClosedByRestart, "shutdown", "reset"},
		{"message lost before the restart", wasClosedByRestart, "message 2 0 0 2", ""},
		{"member unknown", roster, "member_joined 2 0 0 ", ""},
		{"healthy member away", roster, "member_away 1", "member_away 2"},
		{"healthy member cut", roster, "member_left 1", "member_left 2"},
		{"send refused", roster, "stopped 0 0 0 ", "refused 0 0 0 queue_full"},
		{"closed early", roster, "shutdown", "too_slow"},
		{"never seated", isSynced, "synced 0 0 0 ", ""},
		{"hangs", hasStopped, "stopped 0 0 0 ", ""},
		{"no notice", wasShutDown, "notice 0 0 0 draining", ""},
		{"wrong reason", wasShutDown, "shutdown", "timeout"},
	} {
		if err := inspect([]*ledger{replay(t, goodReport)}, fault.check); err != nil {
			t.Errorf("%s: the good game fails: %v", fault.name, err)
		}
		if inspect([]*ledger{replay(t, strings.Replace(goodReport, fault.good, fault.bad, 1))}, fault.check) == nil {
			t.Errorf("%s: not caught", fault.name)
		}
	}
	if isBehind([]*ledger{heir})(replay(t, goodReport)) == nil {
		t.Error("a member that read everything passes for one that stopped reading")
	}
}

func TestAReclaimIsCheckedAtBothEnds(t *testing.T) {
	const (
		itsReport   = `joined 2 1 0 rejoined|member_joined 3 0 0 |state 2 2 0 7:0|sent 0 0 0 `
		peersReport = `joined 3 1 0 |member_joined 2 0 0 |state 2 2 0 7:0|message 2 0 0 9|member_away 2 0 0 |member_back 2 0 0 |` +
			`message 2 0 0 10|state 2 2 0 8:1|message 2 0 0 1`
	)
	judge := func(good, bad string) error {
		back, peer := replay(t, strings.Replace(itsReport, good, bad, 1)), replay(t, strings.Replace(peersReport, good, bad, 1))
		return errors.Join(hasReclaimed(replay(t, heirsReport))(back), back.stateFault, peer.stateFault,
			inspect([]*ledger{peer}, knows([]*ledger{back}), hasMessagesOf([]*ledger{back})))
	}
	if err := judge("", ""); err != nil {
		t.Errorf("the good game fails: %v", err)
	}
	for name, fault := range map[string][2]string{
		"a plain join":              {"rejoined", ""},
		"another ID":                {"joined 2 1", "joined 4 1"},
		"no position kept":          {"state 2 2 0 7:0", ""},
		"the position starts over":  {"8:1", "1:1"},
		"not seen to come back":     {"member_back 2 0 0 ", ""},
		"a new message lost":        {"8:1|message 2 0 0 1", "8:1"},
		"an old message comes last": {"8:1|message 2 0 0 1", "8:1|message 2 0 0 1|message 2 0 0 11"},
	} {
		if judge(fault[0], fault[1]) == nil {
			t.Errorf("%s: not caught", name)
		}
	}
}

// received is 200 writes, a tick apart, that each take delay, but for those that a newer one replaced.
func received(delay time.Duration, replaced ...int64) *histogram {
	l := newLedger("a member", goBots)
	l.record(event{kind: "member_joined", member: 1})
	for count := int64(1); count <= 200; count++ {
		if p := (position{count, count * tick.Microseconds()}); !slices.Contains(replaced, count) {
			l.record(event{at: p.at + delay.Microseconds(), kind: "state", member: 1, origin: 1, text: p.encode()})
		}
	}
	return latencyOf([]*ledger{l}, goBots)
}

func TestLatencyMayGrowByTwoTicks(t *testing.T) {
	const usual = 100 * time.Millisecond
	for name, c := range map[string]struct {
		before, after *histogram
		passes        bool
	}{
		"two ticks":                {received(usual), received(usual + 2*tick), true},
		"a little more":            {received(usual), received(usual + 2*tick + time.Millisecond), false},
		"a stall, then fresh data": {received(usual), received(usual, 50, 51, 52, 53, 54), false},
		"no data":                  {received(usual), new(histogram), false},
		"both off the scale":       {received(3 * time.Second), received(9 * time.Second), false},
	} {
		if err := checkLatency(c.before, c.after); (err == nil) != c.passes {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestOnlyStatusZeroInTimeIsAGoodExit(t *testing.T) {
	for script, limit := range map[string]time.Duration{"exit 0": time.Minute, "exit 1": time.Minute, "read line": time.Millisecond} {
		p, err := startProcess(exec.Command("sh", "-c", script))
		if err != nil {
			t.Fatal(err)
		}
		if err = p.outcome(limit); (err == nil) != (script == "exit 0") {
			t.Errorf("%s: got %v", script, err)
		}
		p.kill()
	}
}
