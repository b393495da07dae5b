package main

import (
	"errors"
	"time"

	"gioui.org/layout"
	"gioui.org/op"
	"gioui.org/op/paint"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay"
)

// game switches between the menu, a dialog and play.
type game struct {
	menu      *menu
	dialog    *dialog       // nil unless one is shown
	session   *session      // nil in the menu
	server    *relay.Server // nil unless the relay runs here
	controls  controls
	camera    camera
	link      linkWatch
	lastFrame time.Time
}

func newGame(name, address string) *game { return &game{menu: newMenu(name, address)} }

// frame advances and draws the game, and reports whether the player wants to quit.
func (g *game) frame(gtx layout.Context) (quit bool) {
	if g.session != nil {
		g.advance(gtx)
	}
	paint.Fill(gtx.Ops, voidColor)
	if g.dialog == nil && g.session != nil {
		drawWorld(gtx, g.session.world, g.camera)
		g.drawOverlay(gtx)
	} else {
		drawBackdrop(gtx)
		quit = g.runMenu(gtx)
	}
	if g.session != nil {
		gtx.Execute(op.InvalidateCmd{})
	}
	return quit
}

func (g *game) runMenu(gtx layout.Context) (quit bool) {
	if g.dialog != nil {
		if g.dialog.layout(gtx) {
			g.leave()
			gtx.Execute(op.InvalidateCmd{})
		}
		return false
	}
	choice := g.menu.layout(gtx)
	if choice == chooseHost || choice == chooseJoin {
		g.start(choice == chooseHost)
		gtx.Execute(op.InvalidateCmd{})
	}
	return choice == chooseQuit
}

func (g *game) start(host bool) {
	name, address := g.menu.values()
	var err error
	if host {
		if g.server, err = startRelay(address); err != nil {
			g.fail("Cannot host", err)
			return
		}
		address = g.server.URL()
	}
	if g.session, err = join(address, name); err != nil {
		g.fail("Cannot join", err)
		return
	}
	g.dialog = &dialog{title: "Joining", text: "Waiting for the relay at " + address, action: "Cancel"}
}

func (g *game) advance(gtx layout.Context) {
	s, elapsed := g.session, gtx.Now.Sub(g.lastFrame)
	g.lastFrame = gtx.Now
	err := s.receive()
	if err == nil && s.synced {
		g.dialog = nil
		input := g.controls.read(gtx)
		if input.leave {
			g.leave()
			return
		}
		if input.said != "" {
			if err := s.say(input.said); err != nil {
				s.note(s.me, "was not heard: "+err.Error(), false)
			}
		}
		s.me.pose = s.me.pose.Step(input.dx, input.dy, elapsed)
		g.camera.follow(s.me.pose.Point(), elapsed)
		g.link.update(gtx.Now, s.client.Stats())
		err = s.send(gtx.Now)
	}
	g.check(err)
}

// keepUp reads events while a hidden window gets no frames. A relay closes a client that reads nothing for long.
func (g *game) keepUp() {
	if g.session != nil && time.Since(g.lastFrame) > time.Second {
		g.check(g.session.receive())
	}
}

func (g *game) check(err error) {
	if err != nil && g.session.synced {
		g.fail("Connection lost", err)
	} else if err != nil {
		g.fail("Cannot join", err)
	}
}

var advice = map[codec.Reason]string{
	codec.Unreachable: "No relay answered. Check the address, and that its UDP port is open.",
	codec.Shutdown:    "The relay has stopped. If a player was hosting, that player has left.",
	codec.Timeout:     "The relay has stopped answering.",
	codec.RoomFull:    "The room is full.",
}

func (g *game) fail(title string, err error) {
	g.leave()
	g.dialog = &dialog{title: title, text: oneLine(err.Error()), action: "Back to the menu"}
	if reason, _ := errors.AsType[codec.Reason](err); advice[reason] != "" {
		g.dialog.text, g.dialog.detail = advice[reason], g.dialog.text
	}
}

// leave returns to the menu.
func (g *game) leave() {
	if g.session != nil {
		g.session.close()
	}
	if g.server != nil {
		g.server.Close()
	}
	*g = game{menu: g.menu}
	g.menu.focused = false
}
