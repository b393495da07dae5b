//go:build linux

package main

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
)

// scripted is a contender whose turns cost these in order. A cost of zero is a failed turn.
func scripted(name string, order *[]string, costs ...float64) contender {
	return contender{name: name, turn: func(context.Context) (figures, error) {
		*order = append(*order, name)
		next := costs[0]
		costs = costs[1:]
		if next == 0 {
			return nil, errors.New("load not delivered")
		}
		return figures{cost: next}, nil
	}}
}

func TestRaceAlternatesAndJudgesMedians(t *testing.T) {
	var order []string
	o, err := race(row{contenders: []contender{scripted("a", &order, 900, 100, 300), scripted("b", &order, 100, 200, 100)}}, 3)
	if err != nil {
		t.Fatal(err)
	}
	if want := []string{"a", "b", "a", "b", "a", "b"}; !slices.Equal(order, want) {
		t.Errorf("the turns were %v", order)
	}
	for _, c := range []struct {
		target          target
		number, verdict string
	}{
		{ratio(cost, "a", "b").atMost(3), "3.000", "met"},
		{ratio(cost, "a", "b").atMost(2.9), "3.000", "missed"},
		{difference(cost, "a", "b").atLeast(200), "200.000", "met"},
		{value(cost, "b").atLeast(101), "100.000", "missed"},
		{ratio(cost, "b", "a"), "0.333", ""},
		{ratio(cost, "left out", "a").atMost(1), absent, "not measured"},
	} {
		if number, verdict := c.target.judge(o.medians); number != c.number || verdict != c.verdict {
			t.Errorf("%s %s: %s %q, want %s %q", c.target.label, c.target.bound, number, verdict, c.number, c.verdict)
		}
	}
}

func TestFailedTurnIsReportedAndLeftOut(t *testing.T) {
	var order []string
	o, err := race(row{contenders: []contender{scripted("a", &order, 100, 0, 200)}}, 3)
	if err == nil || !strings.Contains(err.Error(), "round 2") {
		t.Errorf("the error is %v", err)
	}
	if o.turns["a"] != 2 || o.medians["a"][cost] != 150 {
		t.Errorf("%d turns gave %v", o.turns["a"], o.medians["a"])
	}
}

func TestTurnMustDeliverItsLoad(t *testing.T) {
	load := workload{rooms: 1, size: 2, hz: 50}
	for perSecond, counts := range map[float64]bool{0: false, 98: false, 100: true, 103: false} {
		if _, err := load.percentDelivered(perSecond, leastShare); (err == nil) != counts {
			t.Errorf("%v of 100 deliveries: %v", perSecond, err)
		}
	}
}

func TestEachTargetNamesContendersOfItsRow(t *testing.T) {
	for _, r := range allRows(knownPeers) {
		for _, target := range r.targets {
			for _, name := range target.contenders {
				if !slices.ContainsFunc(r.contenders, func(c contender) bool { return c.name == name }) {
					t.Errorf("%s has no contender %q", r.name, name)
				}
			}
		}
	}
}
