// Command arena is a small top-down game on tickrelay. Its networking is in network.go.
package main

import (
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"sync"
	"time"

	"gioui.org/app"
	"gioui.org/io/system"
	"gioui.org/op"
)

func main() {
	name := flag.String("name", fmt.Sprint("Player ", 10+rand.IntN(90)), "the name in the menu")
	address := flag.String("address", "127.0.0.1:7777", "the address in the menu")
	flag.Parse()
	go func() {
		if err := run(newGame(*name, *address)); err != nil {
			log.Fatal(err)
		}
		os.Exit(0)
	}()
	app.Main()
}

func run(g *game) error {
	var mu sync.Mutex // guards g
	go func() {
		for range time.Tick(200 * time.Millisecond) {
			mu.Lock()
			g.keepUp()
			mu.Unlock()
		}
	}()
	var window app.Window
	window.Option(app.Title("Arena"), app.Size(1100, 700), app.MinSize(720, 520))
	var ops op.Ops
	for {
		event, quit := window.Event(), false
		mu.Lock()
		switch event := event.(type) {
		case app.DestroyEvent:
			g.leave()
			mu.Unlock()
			return event.Err
		case app.ConfigEvent:
			if !event.Config.Focused {
				clear(g.controls.held) // their release goes to another window
			}
		case app.FrameEvent:
			gtx := app.NewContext(&ops, event)
			quit = g.frame(gtx)
			event.Frame(gtx.Ops)
		}
		mu.Unlock()
		if quit {
			window.Perform(system.ActionClose)
		}
	}
}
