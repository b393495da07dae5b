package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"regexp"
	"strings"
	"testing"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay"
)

// joinWatcher is a join whose input stays open, and whose output is read line by line.
type joinWatcher struct {
	*toolRun
	input io.WriteCloser
	lines *bufio.Reader
}

func watchJoin(t *testing.T, server *relay.Server, args ...string) *joinWatcher {
	t.Helper()
	return watchJoinAt(t, server.URL(), args...)
}

func watchJoinAt(t *testing.T, address string, args ...string) *joinWatcher {
	t.Helper()
	w := &joinWatcher{toolRun: newToolRun(t, append([]string{"join", address}, args...)...)}
	w.Stdout = nil
	output, err := w.StdoutPipe()
	if err == nil {
		w.input, err = w.StdinPipe()
	}
	if err != nil {
		t.Fatal(err)
	}
	w.lines = bufio.NewReader(output)
	w.begin(t)
	return w
}

// varying matches the fields whose values differ from run to run.
var varying = regexp.MustCompile(`"(seat|code|tick)":("[^"]+"|\d+)`)

// want compares the next lines, in which * stands for each varying value.
func (w *joinWatcher) want(t *testing.T, lines ...string) *joinWatcher {
	t.Helper()
	for _, want := range lines {
		got, err := w.lines.ReadString('\n')
		if varying.ReplaceAllString(got, `"$1":*`) != want+"\n" {
			t.Fatalf("got %.200q (%v), want %.200q", got, err, want)
		}
	}
	return w
}

func joinAndSay(t *testing.T, server *relay.Server, input string, args ...string) *toolRun {
	t.Helper()
	run := newToolRun(t, append([]string{"join", server.URL()}, args...)...)
	run.Stdin = strings.NewReader(input)
	return run.begin(t)
}

const (
	joinedFirst      = `{"event":"joined","id":1,"host":1,"seat":*,"code":*}`
	joinedSecond     = `{"event":"joined","id":2,"host":1,"seat":*,"code":*}`
	joinedByNameless = `{"event":"peer_joined","id":2,"name":""}`
	leftBySecond     = `{"event":"peer_left","id":2,"reason":"left"}`
)

func joinMessageLine(data string) string {
	return `{"event":"message","from":2,"data":"` + data + `","channel":0,"tick":*}`
}

func TestJoinPrintsEachEvent(t *testing.T) {
	t.Parallel()
	server := startToolRelay(t, relay.Config{})
	a := watchJoin(t, server, "r", "--name", "a", "--mode", "state", "--json").want(t, joinedFirst)
	b := watchJoin(t, server, "--code", server.Rooms()[0].Info().Code, "--json")
	b.want(t, joinedSecond, `{"event":"peer_joined","id":1,"name":"a"}`)
	fmt.Fprint(b.input, "hello\r\n\n<\xff>\n")
	a.want(t, joinedByNameless, joinMessageLine("hello"), joinMessageLine(""), `{"event":"message","from":2,"data":"<\ufffd>","data_base64":"PP8+","channel":0,"tick":*}`)
	fmt.Fprintln(a.input, "x=3")
	b.want(t, `{"event":"state","from":1,"origin":1,"key":0,"data":"x=3"}`)
	a.input.Close()
	a.want(t, `{"event":"closed","reason":"left"}`).wantExit(t, 0)
	// The news of the host may overtake the others.
	var rest string
	for range 3 {
		line, _ := b.lines.ReadString('\n')
		rest += line
	}
	departure := `{"event":"state_removed","from":1,"key":0}` + "\n" + `{"event":"peer_left","id":1,"reason":"left"}` + "\n"
	if strings.Replace(rest, `{"event":"host_changed","id":2}`+"\n", "", 1) != departure {
		t.Errorf("got %s", rest)
	}
	b.input.Close()
	b.wantExit(t, 0)
}

func TestJoinLosesNoLine(t *testing.T) {
	t.Parallel()
	server := startToolRelay(t, relay.Config{UploadRate: 32 << 20, FanOutRate: 64 << 20})
	a := watchJoin(t, server, "r", "--json").want(t, joinedFirst)
	// More than the send queue holds, in lines of the largest size.
	var lines []string
	for i := range 6 {
		lines = append(lines, strings.Repeat(fmt.Sprint(i), 1<<20))
	}
	lines = append(lines, "no newline")
	b := joinAndSay(t, server, strings.Join(lines, "\r\n"), "r", "--loss", "0.02")
	a.want(t, joinedByNameless)
	for _, line := range lines {
		a.want(t, joinMessageLine(line))
	}
	a.want(t, leftBySecond)
	b.wantExit(t, 0)
}

func TestJoinSkipsALineOverTheLimit(t *testing.T) {
	t.Parallel()
	server := startToolRelay(t, relay.Config{MaxReliableSize: 100})
	a := watchJoin(t, server, "r", "--json").want(t, joinedFirst)
	b := joinAndSay(t, server, "one\n"+strings.Repeat("x", 101)+"\n"+strings.Repeat("x", 5000)+"\nfour\n", "r").wantExit(t, 1)
	a.want(t, joinedByNameless, joinMessageLine("one"), joinMessageLine("four"), leftBySecond)
	if log := b.log.String(); !strings.Contains(log, "line 2 is not sent: message_too_large") || !strings.Contains(log, "line 3 ") {
		t.Errorf("logged %s", log)
	}
}

func TestJoinKeepsOthersTextOffTheTerminalsControls(t *testing.T) {
	t.Parallel()
	server := startToolRelay(t, relay.Config{})
	a := watchJoin(t, server, "r").want(t, "* joined as #1; the host is #1")
	joinAndSay(t, server, "\x1b[2J\rhé\u009b\u202e\n", "r", "--name", "b").wantExit(t, 0)
	a.want(t, "* #2 b joined", `<#2 b> \u001b[2J\u000dhé\u009b\u202e`, "* #2 b is gone: left")
}

func TestJoinExitsWith1WhenRefused(t *testing.T) {
	t.Parallel()
	server := startToolRelay(t, relay.Config{MaxRoomSize: 2})
	watchJoin(t, server, "r", "--password", "p", "--game", "g", "--game-version", "1", "--json").want(t, joinedFirst)
	refused := func(reason, flags string) {
		t.Helper()
		run := joinAndSay(t, server, "", strings.Fields("--json --game g "+flags)...).wantExit(t, 1)
		if want := `{"event":"closed","reason":"` + reason + "\"}\n"; run.out.String() != want {
			t.Errorf("%s: got %s, want %s", flags, &run.out, want)
		}
	}
	refused("wrong_password", "r --game-version 1")
	refused("wrong_game_version", "r --game-version 2 --password p")
	watchJoin(t, server, "r", "--password", "p", "--game", "g", "--game-version", "1", "--json").want(t, joinedSecond)
	refused("room_full", "r --game-version 1 --password p")
}

func TestJoinExitsWith1WhenTheRelayEndsIt(t *testing.T) {
	t.Parallel()
	for reason, end := range map[string]func(*relay.Server){
		"kicked":      func(s *relay.Server) { _ = s.Rooms()[0].Kick(1, "") },
		"room_closed": func(s *relay.Server) { s.Rooms()[0].Close(codec.RoomClosed) },
		"shutdown":    (*relay.Server).Close,
	} {
		server := startToolRelay(t, relay.Config{})
		a := watchJoin(t, server, "r", "--json").want(t, joinedFirst)
		end(server)
		a.want(t, `{"event":"closed","reason":"`+reason+`"}`).wantExit(t, 1)
	}
}

func TestJoinAndLoadtestGiveUpOnASilentRelay(t *testing.T) {
	t.Parallel()
	silent, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	join := newToolRun(t, "join", silent.LocalAddr().String(), "r", "--json").begin(t)
	load := newToolRun(t, "loadtest", "--addr", silent.LocalAddr().String(), "--bots", "2").begin(t)
	if out := join.wantExit(t, 1).out.String(); out != `{"event":"closed","reason":"unreachable"}`+"\n" {
		t.Errorf("join printed %s", out)
	}
	if log := load.wantExit(t, 1).log.String(); !strings.Contains(log, "unreachable") {
		t.Errorf("loadtest logged %s", log)
	}
}

func TestJoinRefusesBadUsage(t *testing.T) {
	t.Parallel()
	address := startToolRelay(t, relay.Config{}).Addr().String()
	for _, flags := range []string{"", "r --code ABC", "r --mode fast", "r --loss 2", "r --token secret", "r --host-owned", "r --seat-timeout=-1s", "--rejoin"} {
		newToolRun(t, strings.Fields("join "+address+" "+flags)...).begin(t).wantExit(t, 2)
	}
}
