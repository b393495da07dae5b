package main

import (
	"bufio"
	"bytes"
	"context"
	"image"
	"image/color"
	"image/png"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tickrelay/tickrelay/internal/arena"
)

// asGame makes the test binary run the game, which saves building it.
const asGame = "ARENA_TEST_RUN_GAME"

func TestMain(m *testing.M) {
	if os.Getenv(asGame) != "" {
		main()
	}
	os.Exit(m.Run())
}

const patience = time.Minute

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting until", what)
		}
	}
}

// screen is an X server of the test's own.
type screen struct {
	t       *testing.T
	display string
}

func (s screen) command(name string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(s.t.Context(), 5*patience)
	s.t.Cleanup(cancel)
	command := exec.CommandContext(ctx, name, args...)
	command.Env = append(os.Environ(), "DISPLAY="+s.display, "WAYLAND_DISPLAY=none", asGame+"=1")
	command.Cancel, command.WaitDelay = func() error { return command.Process.Signal(os.Interrupt) }, 5*time.Second
	return command
}

func (s screen) start(command *exec.Cmd) {
	if err := command.Start(); err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { _ = command.Wait() })
}

func (s screen) run(name string, args ...string) []byte {
	s.t.Helper()
	out, err := s.command(name, args...).Output()
	if err != nil {
		s.t.Fatal(name, args, err)
	}
	return out
}

func newScreen(t *testing.T) screen {
	s := screen{t: t}
	server := s.command("Xvfb", "-displayfd", "1", "-screen", "0", "1600x560x24", "-nolisten", "tcp", "-noreset")
	out, err := server.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	s.start(server)
	number, err := bufio.NewReader(out).ReadString('\n')
	if err != nil {
		t.Fatal("Xvfb:", err)
	}
	s.display = ":" + strings.TrimSpace(number)
	return s
}

type window struct {
	screen
	id     string
	region image.Rectangle // that the test looks at
}

func (w window) in(region image.Rectangle) window { return window{w.screen, w.id, region} }

// Parts of a window, which is 800 by 560.
var (
	middle   = image.Rect(200, 130, 600, 410) // clear of the overlay, and with the menu's buttons
	chatLine = image.Rect(14, 490, 354, 546)
)

func (s screen) open(left int, name, address string) window {
	game := s.command(os.Args[0], "-name", name, "-address", address)
	game.Env, game.Stderr = append(game.Env, "XDG_RUNTIME_DIR="+s.t.TempDir()), os.Stderr
	s.start(game)
	w := window{s, strings.TrimSpace(string(s.run("xdotool", "search", "--sync", "--onlyvisible", "--name", "^Arena$"))), middle}
	s.run("xdotool", "set_window", "--name", name, w.id, "windowsize", "--sync", w.id, "800", "560", "windowmove", w.id, strconv.Itoa(left), "0")
	w.await("the menu is shown", accentColor, 1000)
	return w
}

func (w window) xdotool(args ...string) {
	w.run("xdotool", append([]string{"windowfocus", "--sync", w.id}, args...)...)
}

// find returns how many pixels in the region have the colour, and their mean x.
func (w window) find(want color.NRGBA) (count, x int) {
	picture, err := png.Decode(bytes.NewReader(w.run("import", "-silent", "-window", w.id, "-quality", "10", "png24:-")))
	if err != nil {
		w.t.Fatal(err)
	}
	near := func(got uint32, want uint8) bool { return max(int(got>>8)-int(want), int(want)-int(got>>8)) <= 2 }
	for row := w.region.Min.Y; row < w.region.Max.Y; row++ {
		for column := w.region.Min.X; column < w.region.Max.X; column++ {
			if r, g, b, _ := picture.At(column, row).RGBA(); near(r, want.R) && near(g, want.G) && near(b, want.B) {
				count, x = count+1, x+column
			}
		}
	}
	return count, x / max(count, 1)
}

func (w window) await(what string, c color.NRGBA, pixels int) (x int) {
	w.t.Helper()
	defer func() { // for people: go test -artifacts keeps them
		_ = w.command("import", "-silent", "-window", "root", filepath.Join(w.t.ArtifactDir(), what+".png")).Run()
	}()
	eventually(w.t, what, func() bool {
		var count int
		count, x = w.find(c)
		return count >= pixels
	})
	return x
}

func (w window) click(x, y int) {
	w.xdotool("mousemove", "--window", w.id, strconv.Itoa(x), strconv.Itoa(y), "click", "1")
}

func freeAddress(t *testing.T) string {
	socket, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer socket.Close()
	return socket.LocalAddr().String()
}

func TestAKeyInOneWindowMovesThePlayerInAnother(t *testing.T) {
	const body, hostButton, joinButton, buttonRow = 300, 270, 400, 385
	s, address := newScreen(t), freeAddress(t)
	ada := s.open(0, "Ada", address)
	ada.click(hostButton, buttonRow)
	ada.await("the host plays", arena.Color(1), body)
	bo := s.open(800, "Bo", address)
	bo.click(joinButton, buttonRow)
	bo.await("the guest plays", arena.Color(2), body)
	before := bo.await("the guest sees the idle host", arena.Color(1), body)

	eventually(t, "the guest sees the host move right", func() bool {
		ada.xdotool("key", "d")
		count, x := bo.find(arena.Color(1))
		return count >= body && x > before+20
	})

	ada.xdotool("key", "Return")
	ada.in(chatLine).await("the chat line is open", accentColor, 30)
	ada.xdotool("type", "hello")
	ada.xdotool("key", "Return")
	bo.in(chatLine).await("the guest's log has a line by the host", arena.Color(1), 5)

	ada.xdotool("key", "Escape")
	bo.await("the guest gets a dialog", voidColor, 20000)
}
