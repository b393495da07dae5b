package docs_test

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tickrelay/tickrelay/internal/testkit/fixture"
	"github.com/tickrelay/tickrelay/internal/testkit/gotool"
)

// reader follows the tutorial, in a folder that holds the programs too.
type reader struct {
	*testing.T
	page, folder string
	// ownAddresses keeps the tutorial's fixed ports apart from those of other tests, and of a relay that runs here.
	ownAddresses *strings.Replacer
}

func newReader(t *testing.T) *reader {
	host := fmt.Sprintf("127.43.%d.%d", os.Getpid()>>8&0xff, os.Getpid()&0xff)
	return &reader{
		T: t, page: read(t, "tutorial.md"), folder: t.TempDir(),
		ownAddresses: strings.NewReplacer("127.0.0.1:7777", host+":17777", "127.0.0.1:7780", host+":17780"),
	}
}

func (r *reader) build(program string, sources ...string) {
	r.Helper()
	gotool.Build(r, filepath.Join(r.folder, program), sources...)
}

// buildGame takes main.go and join.go from the page's Go blocks of those numbers.
func (r *reader) buildGame(blocks ...int) {
	r.Helper()
	var sources []string
	for _, block := range blocks {
		sources = append(sources, filepath.Join(r.folder, fmt.Sprintf("block%d.go", block)))
		if err := os.WriteFile(sources[len(sources)-1], []byte(goBlock.FindAllStringSubmatch(r.page, -1)[block][1]), 0o600); err != nil {
			r.Fatal(err)
		}
	}
	r.build("walk", sources...)
}

// command returns the page's first line that begins so.
func (r *reader) command(beginning string) string {
	r.Helper()
	line := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(beginning) + `.*`).FindString(r.page)
	if line == "" {
		r.Fatalf("the tutorial has no command %q", beginning)
	}
	return r.ownAddresses.Replace(line)
}

type terminal struct {
	*testing.T
	process *exec.Cmd
	lines   *bufio.Scanner
	log     bytes.Buffer
	// drawn is where each member's digit was last seen.
	drawn map[rune]int
}

func (r *reader) run(command string) *terminal {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.Context(), 3*time.Minute)
	words := strings.Fields(command)
	term := &terminal{T: r.T, process: exec.CommandContext(ctx, filepath.Join(r.folder, words[0]), words[1:]...), drawn: map[rune]int{}}
	term.process.Dir, term.process.Stderr = r.folder, &term.log
	term.lines = bufio.NewScanner(fixture.Must(term.process.StdoutPipe()))
	term.lines.Split(func(data []byte, _ bool) (int, []byte, error) {
		if end := bytes.IndexAny(data, "\r\n"); end >= 0 {
			return end + 1, data[:end], nil
		}
		return 0, nil, nil
	})
	if err := term.process.Start(); err != nil {
		r.Fatal(err)
	}
	r.Cleanup(func() { cancel(); _ = term.process.Wait() }) // it may have ended already
	return term
}

// await reads on to a line that matches, and returns the pattern's last group.
func (term *terminal) await(pattern string) string {
	term.Helper()
	for wanted := regexp.MustCompile(pattern); term.lines.Scan(); {
		line := term.lines.Text()
		if strings.Contains(line, "....") {
			for position, digit := range line {
				term.drawn[digit] = position
			}
		}
		if match := wanted.FindStringSubmatch(line); match != nil {
			return match[len(match)-1]
		}
	}
	term.Fatalf("%v ended without printing %q: %v\n%s", term.process.Args, pattern, term.process.Wait(), &term.log)
	return ""
}

// watchWalk waits until a member has been drawn in so many places.
func (term *terminal) watchWalk(member rune, places int) {
	term.Helper()
	for seen := map[int]bool{}; len(seen) < places; seen[term.drawn[member]] = true {
		term.await(`^[.\d]*` + string(member) + `[.\d]*$`)
	}
}

func (term *terminal) stop(signal syscall.Signal) error {
	if err := term.process.Process.Signal(signal); err != nil {
		return err
	}
	return term.process.Wait()
}

func (term *terminal) crash() { _ = term.stop(syscall.SIGKILL) } // Ctrl-C, but also where the tests ignore SIGINT

func (r *reader) startPlayers() (ann, bob *terminal) {
	ann = r.run(r.command("./walk 127.0.0.1:7777 ann"))
	ann.await(`you are member 1, at position 0`)
	bob = r.run(r.command("./walk 127.0.0.1:7777 bob"))
	ann.await(`member 2 is "bob"`)
	ann.watchWalk('2', 3)
	bob.watchWalk('1', 3)
	return ann, bob
}

func TestTheTutorialCanBeFollowed(t *testing.T) {
	const mainFile, plainJoin, joinWithTicket = 0, 1, 2
	r := newReader(t)
	r.build("tickrelay", root+"/cmd/tickrelay")
	r.buildGame(mainFile, plainJoin)
	relay := r.run(r.command("tickrelay serve"))
	pinned := relay.await(`^address (tickrelay://.*)`)
	ann, bob := r.startPlayers()
	ann.crash()
	bob.crash()

	r.buildGame(mainFile, joinWithTicket)
	ann, bob = r.startPlayers()
	bob.crash()
	ann.await(`member 2 is away`)
	bob = r.run(r.command("./walk 127.0.0.1:7777 bob"))
	resumedAt := bob.await(`you are member 2, at position (\d+)`)
	ann.await(`member 2 is back`)
	if stood := strconv.Itoa(ann.drawn['2']); resumedAt != stood {
		t.Errorf("bob stood at %s, and walks on from %s", stood, resumedAt)
	}

	if err := relay.stop(syscall.SIGTERM); err != nil {
		t.Fatalf("the relay ended with %v\n%s", err, &relay.log)
	}
	r.run(r.command("tickrelay serve")).await(`^address `)
	const deployed = "tickrelay://KEY@relay.example:7777"
	ping := r.run(strings.Replace(r.command("tickrelay ping"), deployed, pinned, 1))
	if err := ping.process.Wait(); err != nil {
		t.Errorf("ping ended with %v\n%s", err, &ping.log)
	}
	newcomer := r.run(strings.Replace(r.command("./walk "+deployed), deployed, pinned, 1))
	newcomer.await(`you are member 3`)
	newcomer.watchWalk('2', 3)
	ann.await(`member 3 is "cat"`)
}
