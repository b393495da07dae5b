package crosstest

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tickrelay/tickrelay/test/crosstest/gopuppet"
)

const patience = 90 * time.Second

// A kind is a client, and how it is tested.
type kind struct {
	name          string
	command       []string // runs its puppet; none for today's Go client, in this process
	overWebSocket bool
	relayProgram  string // none for today's relay, in this process
}

var goKind = kind{name: "go"}

// kinds reads TICKRELAY_PUPPETS, which is NAME=COMMAND;NAME=COMMAND.
func kinds(t *testing.T) (all []kind) {
	for entry := range strings.SplitSeq(needEnv(t, "TICKRELAY_PUPPETS"), ";") {
		name, command, _ := strings.Cut(entry, "=")
		all = append(all, kind{name: name, command: strings.Fields(command)})
	}
	return all
}

func needEnv(t *testing.T, name string) string {
	value := os.Getenv(name)
	if value == "" {
		t.Skipf("%s is not set; the targets in mk/c.mk and mk/compat.mk run this test", name)
	}
	return value
}

func eachKind(t *testing.T, test func(t *testing.T, k kind)) {
	t.Parallel()
	for _, k := range kinds(t) {
		t.Run(k.name, func(t *testing.T) { test(t, k) })
	}
}

// puppet polls its client in the background, like a game loop, and logs the events.
type puppet struct {
	t        *testing.T
	name     string
	mu       sync.Mutex
	exchange func(command string) (events []string, result string)
	paused   bool
	log      []string
	unseen   []string
}

func newPuppet(t *testing.T, k kind) *puppet {
	p := &puppet{t: t, name: k.name, paused: true}
	if k.command == nil {
		inProcess := new(gopuppet.Puppet)
		t.Cleanup(inProcess.Close)
		p.exchange = inProcess.Exchange
	} else {
		p.exchange = processExchange(t, k.command)
	}
	var polling sync.WaitGroup
	polling.Go(func() {
		for ; t.Context().Err() == nil; time.Sleep(8 * time.Millisecond) {
			p.mu.Lock()
			if !p.paused {
				events, _ := p.exchange("poll")
				p.log, p.unseen = append(p.log, events...), append(p.unseen, events...)
			}
			p.mu.Unlock()
		}
	})
	t.Cleanup(polling.Wait)
	return p
}

func processExchange(t *testing.T, command []string) func(string) ([]string, string) {
	process := exec.Command(command[0], command[1:]...)
	var complaints bytes.Buffer
	process.Stderr, process.WaitDelay = &complaints, 20*time.Second
	input, err := process.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	pipe, err := process.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := process.Start(); err != nil {
		t.Fatal(err)
	}
	kill := func() { _ = process.Process.Kill() }
	t.Cleanup(func() {
		defer time.AfterFunc(patience, kill).Stop()
		input.Close()
		// A sanitizer's finding, a leak too, is an exit status.
		if _ = process.Wait(); !process.ProcessState.Success() {
			t.Errorf("%v: %v\n%s", command, process.ProcessState, &complaints)
		}
	})
	output := bufio.NewReader(pipe)
	return func(line string) (events []string, result string) {
		defer time.AfterFunc(patience, kill).Stop()
		_, err := io.WriteString(input, line+"\n")
		for err == nil {
			line, err = output.ReadString('\n')
			line = strings.TrimRight(line, "\r\n")
			if result, ok := strings.CutPrefix(line, "= "); ok {
				return events, result
			}
			events = append(events, line)
		}
		return nil, "died"
	}
}

func (p *puppet) do(format string, args ...any) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	_, result := p.exchange(fmt.Sprintf(format, args...))
	if strings.HasPrefix(format, "connect") {
		p.paused, p.log, p.unseen = result != "ok", nil, nil
	}
	return result
}

func (p *puppet) pause(paused bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.paused = paused
}

func (p *puppet) expect(want, format string, args ...any) {
	p.t.Helper()
	if got := p.do(format, args...); got != want {
		p.t.Fatalf("%s: %.80s: got %q, want %q", p.name, fmt.Sprintf(format, args...), got, want)
	}
}

func (p *puppet) must(format string, args ...any) {
	p.t.Helper()
	p.expect("ok", format, args...)
}

func (p *puppet) until(what string, done func() bool) {
	p.t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			log := p.events("")
			p.t.Fatalf("%s: no %.80q; its last events: %.80q", p.name, what, log[max(0, len(log)-12):])
		}
	}
}

// wait takes the first unseen event that begins with these words, and returns its other words.
func (p *puppet) wait(format string, args ...any) (rest string) {
	p.t.Helper()
	words := fmt.Sprintf(format, args...)
	p.until(words, func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		i := slices.IndexFunc(p.unseen, func(event string) bool { return hasWords(event, words) })
		if i >= 0 {
			rest = strings.TrimSpace(p.unseen[i][len(words):])
			p.unseen = slices.Delete(p.unseen, i, i+1)
		}
		return i >= 0
	})
	return rest
}

func hasWords(event, words string) bool {
	return strings.HasPrefix(event, words) && (words == "" || len(event) == len(words) || event[len(words)] == ' ')
}

// events returns the other words of every event so far that begins with these.
func (p *puppet) events(format string, args ...any) (found []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	words := fmt.Sprintf(format, args...)
	for _, event := range p.log {
		if hasWords(event, words) {
			found = append(found, strings.TrimSpace(event[len(words):]))
		}
	}
	return found
}

// ask makes a request, checks the reason in its reply, and returns the rest.
func (p *puppet) ask(want, format string, args ...any) string {
	p.t.Helper()
	request := p.do(format, args...)
	if strings.Trim(request, "0123456789") != "" {
		p.t.Fatalf("%s: %s: %s", p.name, format, request)
	}
	reason, rest, _ := strings.Cut(p.wait("reply %s", request), " ")
	if reason != want {
		p.t.Fatalf("%s: %.80s: got %s, want %s", p.name, fmt.Sprintf(format, args...), reason, want)
	}
	return rest
}

// refuse checks that a command is refused, whether at once or in its reply.
func (p *puppet) refuse(want, command string) {
	p.t.Helper()
	got := p.do("%s", command)
	if strings.Trim(got, "0123456789") == "" {
		got, _, _ = strings.Cut(p.wait("reply %s", got), " ")
	}
	if got != want {
		p.t.Fatalf("%s: %s: got %s, want %s", p.name, command, got, want)
	}
}

// never checks that no event so far begins with any of these.
func (p *puppet) never(beginnings ...string) {
	p.t.Helper()
	for _, words := range beginnings {
		if found := p.events("%s", words); found != nil {
			p.t.Errorf("%s: unwanted %s: %q", p.name, words, found)
		}
	}
}

// inOrder checks that events with these beginnings have come, in this order.
func (p *puppet) inOrder(beginnings ...string) {
	p.t.Helper()
	log := p.events("")
	rest := log
	for _, words := range beginnings {
		i := slices.IndexFunc(rest, func(event string) bool { return hasWords(event, words) })
		if i < 0 {
			p.t.Fatalf("%s: want %q in order, got %q", p.name, beginnings, log)
		}
		rest = rest[i+1:]
	}
}

// enter starts a client and brings it into a room.
func enter(t *testing.T, k kind, address, name, join string) *puppet {
	t.Helper()
	p := newPuppet(t, k)
	p.must("connect %s %s 0 - 60000", address, name)
	p.ask("ok", "join %s", join)
	p.wait("synced")
	return p
}

type readings struct {
	time, tick, nextSendTick, rtt, bytesSent, resends, sendQueue, sendRate, dropped, reliableLimit int64
}

func (p *puppet) readings() (r readings) {
	p.t.Helper()
	_, err := fmt.Sscan(p.do("readings"), &r.time, &r.tick, &r.nextSendTick, &r.rtt, &r.bytesSent, &r.resends,
		&r.sendQueue, &r.sendRate, &r.dropped, &r.reliableLimit)
	if err != nil {
		p.t.Fatal(err)
	}
	return r
}

func data(format string, args ...any) string {
	return base64.StdEncoding.EncodeToString(fmt.Appendf(nil, format, args...))
}
