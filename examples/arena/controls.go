package main

import (
	"iter"
	"strings"

	"gioui.org/io/key"
	"gioui.org/layout"
	"gioui.org/widget"

	"github.com/tickrelay/tickrelay/internal/arena"
)

var directions = map[key.Name]arena.Point{
	"W": {Y: -1}, "A": {X: -1}, "S": {Y: 1}, "D": {X: 1},
	key.NameUpArrow: {Y: -1}, key.NameLeftArrow: {X: -1}, key.NameDownArrow: {Y: 1}, key.NameRightArrow: {X: 1},
}

// controls turn keys into movement, or into a chat line while one is open.
type controls struct {
	held     map[key.Name]bool
	chatting bool
	line     widget.Editor
}

// input is what the player wants in one frame.
type input struct {
	dx, dy float64
	said   string
	leave  bool
}

func (c *controls) read(gtx layout.Context) (in input) {
	if c.held == nil {
		c.held = map[key.Name]bool{}
		c.line = widget.Editor{SingleLine: true, Submit: true, MaxLen: arena.MaxChat}
	}
	escape := pressed(gtx, key.NameEscape)
	if c.chatting {
		gtx.Execute(key.FocusCmd{Tag: &c.line})
		if submitted(gtx, &c.line) {
			in.said, c.chatting = strings.TrimSpace(c.line.Text()), false
		}
		c.chatting = c.chatting && !escape
		return in
	}
	in.leave = escape
	if pressed(gtx, key.NameReturn) || pressed(gtx, key.NameEnter) {
		c.chatting = true
		c.line.SetText("")
		clear(c.held)
		gtx.Execute(key.FocusCmd{Tag: &c.line})
		return in
	}
	for name, direction := range directions {
		tapped := false // a key can go down and up within one frame
		for event := range keyEvents(gtx, name) {
			c.held[name] = event.State == key.Press
			tapped = tapped || c.held[name]
		}
		if c.held[name] || tapped {
			in.dx, in.dy = in.dx+direction.X, in.dy+direction.Y
		}
	}
	return in
}

func keyEvents(gtx layout.Context, name key.Name) iter.Seq[key.Event] {
	return func(yield func(key.Event) bool) {
		for {
			event, ok := gtx.Event(key.Filter{Name: name, Optional: key.ModShift})
			if !ok {
				return
			}
			if event, ok := event.(key.Event); ok && !yield(event) {
				return
			}
		}
	}
}

func pressed(gtx layout.Context, name key.Name) (yes bool) {
	for event := range keyEvents(gtx, name) {
		yes = yes || event.State == key.Press
	}
	return yes
}

func submitted(gtx layout.Context, editor *widget.Editor) (yes bool) {
	for {
		event, ok := editor.Update(gtx)
		if !ok {
			return yes
		}
		if _, ok := event.(widget.SubmitEvent); ok {
			yes = true
		}
	}
}
