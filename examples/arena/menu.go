package main

import (
	"cmp"
	"image/color"
	"strings"

	"gioui.org/io/key"
	"gioui.org/layout"
	"gioui.org/widget"
	"gioui.org/widget/material"
)

type choice int

const (
	chooseNothing choice = iota
	chooseHost
	chooseJoin
	chooseQuit
)

type menu struct {
	name, address    widget.Editor
	host, join, quit widget.Clickable
	focused          bool
}

func newMenu(name, address string) *menu {
	// 16 characters fit in the 64 bytes of a member's name.
	m := &menu{name: widget.Editor{SingleLine: true, Submit: true, MaxLen: 16}, address: widget.Editor{SingleLine: true, Submit: true, MaxLen: 320}}
	m.name.Insert(name)
	m.address.Insert(address)
	return m
}

func (m *menu) values() (name, address string) {
	return cmp.Or(strings.TrimSpace(m.name.Text()), "Player"), strings.TrimSpace(m.address.Text())
}

func (m *menu) layout(gtx layout.Context) (chosen choice) {
	switch {
	case m.host.Clicked(gtx):
		chosen = chooseHost
	case m.join.Clicked(gtx), submitted(gtx, &m.name), submitted(gtx, &m.address):
		chosen = chooseJoin
	case m.quit.Clicked(gtx):
		chosen = chooseQuit
	}
	if !m.focused {
		m.focused = true
		gtx.Execute(key.FocusCmd{Tag: &m.name})
	}
	gap := layout.Rigid(layout.Spacer{Width: 10}.Layout)
	layout.Center.Layout(gtx, panel(420, 28, column(16,
		column(2, bold(40, textColor, "Arena").Layout, label(15, mutedColor, "Get to the gems first.").Layout),
		field("Name", &m.name),
		field("Address", &m.address),
		row(layout.Flexed(1, button(&m.host, accentColor, "Host")), gap, layout.Flexed(1, button(&m.join, accentColor, "Join")), gap,
			layout.Flexed(1, button(&m.quit, edgeColor, "Quit"))),
		paragraph(12, mutedColor, "Host runs a relay on this address. Use :7777 for a LAN game."),
	)))
	return chosen
}

func field(title string, editor *widget.Editor) layout.Widget {
	return column(5, label(12, mutedColor, title).Layout, func(gtx layout.Context) layout.Dimensions {
		edge := edgeColor
		if gtx.Focused(editor) {
			edge = accentColor
		}
		return box(floorColor, edge, 10, material.Editor(theme, editor, "").Layout)(gtx)
	})
}

func button(clickable *widget.Clickable, fill color.NRGBA, title string) layout.Widget {
	b := material.Button(theme, clickable, title)
	b.Background, b.CornerRadius, b.TextSize = fill, 9, 15
	return b.Layout
}

type dialog struct {
	title, text, detail, action string
	button                      widget.Clickable
}

func (d *dialog) layout(gtx layout.Context) (dismissed bool) {
	dismissed = d.button.Clicked(gtx) || pressed(gtx, key.NameEscape)
	if !gtx.Focused(&d.button) {
		gtx.Execute(key.FocusCmd{Tag: &d.button})
	}
	rows := []layout.Widget{bold(24, textColor, d.title).Layout, paragraph(15, textColor, d.text)}
	if d.detail != "" {
		rows = append(rows, paragraph(12, mutedColor, d.detail))
	}
	layout.Center.Layout(gtx, panel(460, 28, column(14, append(rows, button(&d.button, accentColor, d.action))...)))
	return dismissed
}
