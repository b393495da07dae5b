//go:build linux

package main

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
)

const (
	absent    = "-"
	columnGap = 3
)

var columnOrder = []figure{cost, coreShare, coreShareLeft, switches, delivered, medianDelay, tailDelay}

// String returns a table of the medians, and one of the targets.
func (o outcome) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s: %s\n", o.name, o.title)
	for _, write := range []func(io.Writer){o.writeMedians, o.writeTargets} {
		table := tabwriter.NewWriter(&text, 0, 0, columnGap, ' ', 0)
		write(table)
		_ = table.Flush() // a Builder does not fail
	}
	return text.String()
}

func (o outcome) writeMedians(table io.Writer) {
	columns := slices.DeleteFunc(slices.Clone(columnOrder), o.lacks)
	heading := []string{"", "median of", "turns"}
	for _, f := range columns {
		heading = append(heading, f.name)
	}
	writeCells(table, heading...)
	for _, c := range o.contenders {
		cells := []string{"", c.name, strconv.Itoa(o.turns[c.name])}
		for _, f := range columns {
			cells = append(cells, o.cell(c.name, f))
		}
		writeCells(table, cells...)
	}
}

func (o outcome) lacks(f figure) bool {
	return !slices.ContainsFunc(o.contenders, func(c contender) bool { return o.cell(c.name, f) != absent })
}

func (o outcome) cell(name string, f figure) string {
	median, measured := o.medians[name][f]
	if !measured {
		return absent
	}
	return strconv.FormatFloat(median, 'f', f.decimals, 64)
}

func (o outcome) writeTargets(table io.Writer) {
	for _, t := range o.targets {
		number, verdict := t.judge(o.medians)
		writeCells(table, "", "=> "+t.figure.name+": "+t.label, number, t.bound, verdict)
	}
}

func writeCells(table io.Writer, cells ...string) {
	fmt.Fprintln(table, strings.Join(cells, "\t"))
}
