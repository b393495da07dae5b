package crosstest

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tickrelay/tickrelay/relay"
)

// outside is a directory outside the checkout. Its commands find the checkout in $ROOT.
type outside struct {
	t   *testing.T
	dir string
}

func newOutside(t *testing.T) outside { return outside{t, t.TempDir()} }

func (o outside) command(script string) *exec.Cmd {
	root, err := filepath.Abs("../..")
	if err != nil {
		o.t.Fatal(err)
	}
	command := exec.CommandContext(o.t.Context(), "sh", "-ec", script)
	command.Dir, command.Env = o.dir, append(os.Environ(), "ROOT="+root, "PKG_CONFIG_PATH="+o.dir+"/prefix/lib/pkgconfig")
	return command
}

func (o outside) run(script string) {
	o.t.Helper()
	if output, err := o.command(script).CombinedOutput(); err != nil {
		o.t.Fatalf("%s: %v\n%s", script, err, output)
	}
}

// saveSample writes the game loop in that language from docs/clients.md.
func (o outside) saveSample(language, name string) {
	page, err := os.ReadFile("../../docs/clients.md")
	if err != nil {
		o.t.Fatal(err)
	}
	loops := regexp.MustCompile(`(?ms)^## A game loop$.*?^## `).Find(page)
	blocks := regexp.MustCompile("(?ms)^```"+language+"\n(.*?)^```").FindAllSubmatch(loops, -1)
	if len(blocks) != 1 {
		o.t.Fatalf("%d samples in %s, but one is tested", len(blocks), language)
	}
	if err := os.WriteFile(filepath.Join(o.dir, name), blocks[0][1], 0o600); err != nil {
		o.t.Fatal(err)
	}
}

// play runs a program with the address in $ADDRESS. Its state must reach a Go member of the room
// "arena", and it must print that member's.
func (o outside) play(program string, overWebSocket bool) {
	t := o.t
	k := kind{overWebSocket: overWebSocket}
	v := startVenue(t, k, relay.Config{})
	other := enter(t, goKind, v.udp, "go", "arena")
	other.must("state 0 %s", data("x=77"))
	game := o.command("ADDRESS=" + v.address(k) + "; exec " + program + " >output 2>&1")
	if err := game.Start(); err != nil {
		t.Fatal(err)
	}
	printed := func() string {
		output, _ := os.ReadFile(filepath.Join(o.dir, "output"))
		return string(output)
	}
	defer func() {
		_ = game.Process.Kill()
		if _ = game.Wait(); t.Failed() {
			t.Log(printed())
		}
	}()
	other.wait("state 2 0 2")
	other.until("output", func() bool { return strings.Contains(printed(), "1: x=77") })
}

func TestInstalledLibrary(t *testing.T) {
	needEnv(t, "TICKRELAY_C_BUILD")
	t.Parallel()
	o := newOutside(t)
	o.saveSample("c", "game.c")
	o.run(`cmake --install "$TICKRELAY_C_BUILD" --prefix prefix
		cc -Wall -Wextra -Werror game.c -o shared $(pkg-config --cflags --libs tickrelay)
		cc -static game.c -o static $(pkg-config --static --cflags --libs tickrelay)
		cp "$ROOT/sdk/c/examples/hello.c" .
		printf '%s\n' 'cmake_minimum_required(VERSION 3.16)' 'project(game C)' 'find_package(tickrelay REQUIRED)' \
			'add_executable(hello hello.c)' 'target_link_libraries(hello tickrelay::static)' >CMakeLists.txt
		cmake -B build -DCMAKE_PREFIX_PATH="$PWD/prefix"
		cmake --build build`)
	for _, program := range []string{"env LD_LIBRARY_PATH=prefix/lib ./shared $ADDRESS", "./static $ADDRESS", "build/hello $ADDRESS arena"} {
		o.run("rm -f output")
		o.play(program, false)
	}
}

func TestCSharpSampleAndBinding(t *testing.T) {
	needEnv(t, "TICKRELAY_CSHARP_BUILD")
	t.Parallel()
	o := newOutside(t)
	o.saveSample("csharp", "Game.cs")
	o.run(`cp "$TICKRELAY_CSHARP_BUILD"/* .; mcs -warnaserror -r:Tickrelay.dll Game.cs`)
	o.play("mono Game.exe $ADDRESS", false)
	o.run("mono BindingTests.exe " + startRelay(t, relay.Config{}).URL())
}

func TestGoSample(t *testing.T) {
	needEnv(t, "TICKRELAY_SAMPLES")
	o := newOutside(t)
	o.saveSample("go", "game.go")
	o.run(`go build -C "$ROOT" -o "$PWD/game" "$PWD/game.go"`)
	o.play("./game $ADDRESS", false)
}

func TestTypeScriptSample(t *testing.T) {
	needEnv(t, "TICKRELAY_SAMPLES")
	o := newOutside(t)
	o.saveSample("ts", "game.mts")
	o.run(`js=$ROOT/sdk/js
		printf '{"files": ["game.mts"], "compilerOptions": {"strict": true, "noEmit": true, "skipLibCheck": true,
			"target": "es2022", "module": "preserve", "typeRoots": ["%s"], "types": ["node"], "paths": {"tickrelay": ["%s"]}}}' \
			"$js/node_modules/@types" "$js/src/index.ts" >tsconfig.json
		"$js/node_modules/.bin/tsc"
		"$js/node_modules/.bin/esbuild" game.mts --bundle --format=esm --outfile=game.mjs`)
	o.play("node --experimental-websocket game.mjs $ADDRESS", true)
}
