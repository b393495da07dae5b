//go:build linux

package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// The chart's layout, in pixels.
const (
	chartWidth = 640
	margin     = 12
	lineHeight = 26
	barLeft    = 88
	barHeight  = 20
	longestBar = 470
	baseline   = 15 // of text, below the top of its line
	textGap    = 8
)

type bar struct{ contender, label, color string }

var bars = []bar{{floor, "Floor", "#aab2bb"}, {today, "tickrelay", "#1a7f5a"}, {enet, "ENet", "#aab2bb"}, {nats, "NATS", "#aab2bb"}}

// chart draws the cost of a delivery in each row that has peers, each row to its own scale.
func chart(outcomes []outcome) string {
	var body strings.Builder
	top := margin
	for _, o := range outcomes {
		shown := slices.DeleteFunc(slices.Clone(bars), func(b bar) bool { return o.medians[b.contender][cost] == 0 })
		if len(shown) > 1 {
			top = drawRow(&body, o, shown, top) + margin
		}
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" font-family="sans-serif" font-size="13" fill="#222">
<title>Relay CPU for each delivered message; shorter is better</title>
<rect width="%[1]d" height="%[2]d" fill="#fff"/>
%[3]s</svg>
`, chartWidth, top, body.String())
}

func drawRow(svg *strings.Builder, o outcome, shown []bar, top int) (bottom int) {
	var highest float64
	for _, b := range shown {
		highest = max(highest, o.medians[b.contender][cost])
	}
	fmt.Fprintf(svg, `<text x="%d" y="%d" font-weight="bold">%s</text>`+"\n", margin, top+baseline, o.title)
	for _, b := range shown {
		top += lineHeight
		nanos := o.medians[b.contender][cost]
		width := int(longestBar * nanos / highest)
		fmt.Fprintf(svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`, barLeft-textGap, top+baseline, b.label)
		fmt.Fprintf(svg, `<rect x="%d" y="%d" width="%d" height="%d" fill="%s"/>`, barLeft, top, width, barHeight, b.color)
		fmt.Fprintf(svg, `<text x="%d" y="%d">%s ns</text>`+"\n", barLeft+width+textGap, top+baseline, withCommas(nanos))
	}
	return top + lineHeight
}

func withCommas(n float64) string {
	const group = 3
	digits := strconv.FormatFloat(n, 'f', 0, 64)
	if len(digits) <= group {
		return digits
	}
	split := len(digits) - group
	return digits[:split] + "," + digits[split:]
}
