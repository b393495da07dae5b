package main

import (
	"fmt"
	"image"
	"image/color"
	"strconv"
	"time"

	"gioui.org/layout"
	"gioui.org/widget/material"

	"github.com/tickrelay/tickrelay/client"
	"github.com/tickrelay/tickrelay/internal/arena"
)

const leaders = 5

// linkWatch notices a silent relay long before the session gives up on it.
type linkWatch struct {
	stats client.Stats
	heard time.Time
}

func (l *linkWatch) update(now time.Time, stats client.Stats) {
	if stats.BytesReceived != l.stats.BytesReceived {
		l.heard = now
	}
	l.stats = stats
}

func (g *game) drawOverlay(gtx layout.Context) {
	w := g.session.world
	layout.UniformInset(14).Layout(gtx, func(gtx layout.Context) layout.Dimensions {
		layout.NW.Layout(gtx, panel(170, 12, linkFigures(g.link.stats, len(w.players))))
		layout.NE.Layout(gtx, panel(180, 12, scores(w)))
		layout.SW.Layout(gtx, panel(340, 12, chatLog(w, &g.controls)))
		layout.SE.Layout(gtx, panel(180, 10, minimap(w)))
		if gtx.Now.Sub(g.link.heard) > 3*time.Second {
			layout.N.Layout(gtx, panel(290, 12, label(14, gemColor, "The relay is not answering. Still trying…").Layout))
		}
		return layout.Dimensions{Size: gtx.Constraints.Max}
	})
}

func figure(c color.NRGBA, name, value string) layout.Widget {
	return row(layout.Flexed(1, label(13, c, name).Layout), layout.Rigid(bold(13, textColor, value).Layout))
}

func linkFigures(stats client.Stats, players int) layout.Widget {
	return column(4,
		figure(mutedColor, "Players", strconv.Itoa(players)),
		figure(mutedColor, "Ping", fmt.Sprintf("%d ms", stats.RTT.Milliseconds())),
		figure(mutedColor, "Loss", fmt.Sprintf("%.1f%%", 100*max(stats.Loss, stats.ReceiveLoss))),
		figure(mutedColor, "Down", fmt.Sprintf("%.1f kB/s", float64(stats.DownloadRate)/1000)),
		figure(mutedColor, "Up", fmt.Sprintf("%.1f kB/s", float64(stats.UploadRate)/1000)),
	)
}

func scores(w *world) layout.Widget {
	rows := []layout.Widget{bold(13, gemColor, "Gems").Layout}
	for rank, p := range w.ranking() {
		if rank < leaders || p == w.me {
			rows = append(rows, figure(arena.Color(p.id), fmt.Sprintf("%d. %s", rank+1, p.name), strconv.Itoa(p.score)))
		}
	}
	return column(4, rows...)
}

func chatLog(w *world, c *controls) layout.Widget {
	var rows []layout.Widget
	for _, line := range w.log {
		text := label(13, mutedColor, line.text)
		if line.chat {
			text.Color, text.MaxLines = textColor, 4
		}
		rows = append(rows, row(layout.Rigid(bold(13, line.color, line.name).Layout), layout.Rigid(layout.Spacer{Width: 6}.Layout), layout.Flexed(1, text.Layout)))
	}
	if !c.chatting {
		return column(4, append(rows, label(12, mutedColor, "WASD or arrows: move  ·  Enter: chat  ·  Esc: leave").Layout)...)
	}
	editor := material.Editor(theme, &c.line, "Say something")
	editor.TextSize = 13
	return column(4, append(rows, box(floorColor, accentColor, 7, editor.Layout))...)
}

func minimap(w *world) layout.Widget {
	return func(gtx layout.Context) layout.Dimensions {
		scale := float64(gtx.Constraints.Max.X) / arena.Width
		dot := func(place arena.Point, radius int, c color.NRGBA) {
			centre := image.Pt(int(place.X*scale), int(place.Y*scale))
			fill(gtx.Ops, image.Rectangle{Min: centre, Max: centre}.Inset(-radius), c)
		}
		for _, p := range w.ranking() {
			if p.placed {
				dot(p.pose.Point(), gtx.Dp(1), arena.Color(p.id))
			}
		}
		for _, value := range w.gems {
			if place, ok := arena.ParseGem(value); ok {
				dot(place, gtx.Dp(2), gemColor)
			}
		}
		dot(w.me.pose.Point(), gtx.Dp(3), textColor)
		return layout.Dimensions{Size: image.Pt(gtx.Constraints.Max.X, int(arena.Height*scale))}
	}
}
