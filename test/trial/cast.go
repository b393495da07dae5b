//go:build linux

package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	botCount = 126 // the host, the crasher and the late joiner among them
	// drainTimeout leaves time for a last message over a bad link. Nobody leaves, so all of it passes.
	drainTimeout = 5 * time.Second
	// relayHost is an address from which no member sends, so that none takes the relay's port while that restarts.
	relayHost = "127.0.0.3"
)

// member is a ledger, and the way to tell its member to "play" or "stop".
type member struct {
	*ledger
	order   func(string)
	bot     *bot     // nil in another process
	process *process // nil for the browser, and in this process
}

// cast is the relay and the members of one game.
type cast struct {
	relay      *process
	address    netip.AddrPort
	webSocket  *url.URL
	pageOrigin string
	folder     string // for the rooms file and the tickets
	members    []*member
	// The members with a part of their own.
	host, heir, sleeper, mover, uploader, crasher, released *member
	endings                                                 []func()
}

func (c *cast) atEnd(end func()) { c.endings = append(c.endings, end) }

func (c *cast) end() {
	for _, end := range slices.Backward(c.endings) {
		end()
	}
}

func (c *cast) start(cmd *exec.Cmd) (*process, error) {
	if cmd.Stderr == nil {
		cmd.Stderr = os.Stderr
	}
	p, err := startProcess(cmd)
	if err == nil {
		c.atEnd(p.kill)
	}
	return p, err
}

// startRelay notes the addresses at which it listens.
func (g *game) startRelay(udp, tcp string) (err error) {
	cmd := exec.Command(g.paths.relay, "serve", "--listen", udp, "--ws", tcp, "--ws-origin", g.pageOrigin, "--rooms-file", filepath.Join(g.folder, "rooms"),
		"--tick-rate", strconv.Itoa(tickRate), "--drain-timeout", drainTimeout.String(), "--log-level", "warn")
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "TICKRELAY_") })
	if g.relay, err = g.start(cmd); err != nil {
		return err
	}
	if err = g.relay.out.SetReadDeadline(time.Now().Add(patience)); err != nil {
		return err
	}
	for lines := bufio.NewScanner(g.relay.out); lines.Scan() && err == nil; {
		if words := strings.Fields(lines.Text()); len(words) > 2 && words[0] == "listening" {
			g.address, err = netip.ParseAddrPort(words[2])
		} else if len(words) > 1 && words[0] == "websocket" {
			g.webSocket, err = url.Parse(words[1])
			return err
		}
	}
	return errors.Join(errors.New("the relay did not start"), err)
}

// addRemote adds a member that takes orders and reports in lines.
func (c *cast) addRemote(name, kind string, orders io.Writer, reports io.Reader) *member {
	m := &member{ledger: newLedger(name, kind), order: func(word string) { fmt.Fprintln(orders, word) }}
	c.members = append(c.members, m)
	go func() {
		lines := bufio.NewScanner(reports)
		for lines.Buffer(nil, 2*len(bulk())); lines.Scan(); {
			e, err := parseEvent(lines.Text())
			if err != nil {
				e = event{kind: "refused", text: []byte(err.Error())}
			}
			m.record(e)
		}
	}()
	return m
}

func (c *cast) addBot(ctx context.Context, name string) (m *member, err error) {
	m = &member{ledger: newLedger(name, goBots)}
	if m.bot, err = startBot(ctx, c.address.String(), "", m.record); err != nil {
		return nil, err
	}
	m.order, c.members = m.bot.order, append(c.members, m)
	return m, nil
}

func (c *cast) addProcess(name, kind string, cmd *exec.Cmd) (*member, error) {
	p, err := c.start(cmd)
	if err != nil {
		return nil, err
	}
	m := c.addRemote(name, kind, p.in, p.out)
	m.process = p
	return m, nil
}

// addLoneBot adds a bot in a process of its own. A later one of the same name reclaims its seat.
func (c *cast) addLoneBot(name string) (*member, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return c.addProcess(name, goBots, exec.Command(self, "-bot-at", c.address.String(), "-ticket-file", filepath.Join(c.folder, name)))
}

func (g *game) addCProgram(ctx context.Context, kind, path string) (*member, error) {
	address, err := g.startBadLink(ctx, g.address)
	if err != nil {
		return nil, err
	}
	return g.addProcess(kind, kind, exec.Command(path, address))
}

// retire ends a member's process, and leaves the member out of later checks.
func (c *cast) retire(m *member) {
	m.process.kill()
	c.members = slices.DeleteFunc(c.members, func(other *member) bool { return other == m })
}

// assemble starts the relay and fills the room, but for the late joiner of a disturbed game.
func (g *game) assemble(ctx context.Context) error {
	site, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	g.atEnd(func() { site.Close() })
	g.pageOrigin = "http://" + site.Addr().String()
	if g.folder, err = os.MkdirTemp("", "trial"); err != nil {
		return err
	}
	g.atEnd(func() { os.RemoveAll(g.folder) })
	if err = g.startRelay(relayHost+":0", relayHost+":0"); err != nil {
		return err
	}
	// The first to join is the host, and the second is next in line.
	if g.host, err = g.addLoneBot("the host"); err != nil {
		return err
	}
	if err = g.awaitSeats(ctx); err != nil {
		return err
	}
	if g.heir, err = g.addBot(ctx, "the heir"); err != nil {
		return err
	}
	if err = g.awaitSeats(ctx); err != nil {
		return err
	}
	page, err := g.openPage(ctx, site, g.webSocket.String())
	if err != nil {
		return err
	}
	g.addRemote(browser, browser, page, page)
	bots := botCount
	if g.disturbed {
		bots--
	}
	for i := 4; i <= bots; i++ {
		if _, err = g.addBot(ctx, fmt.Sprint("bot ", i)); err != nil {
			return err
		}
	}
	last := g.members[len(g.members)-3:]
	g.sleeper, g.mover, g.uploader = last[0], last[1], last[2]
	if g.crasher, err = g.addLoneBot("the crasher"); err != nil {
		return err
	}
	if g.released, err = g.addCProgram(ctx, releasedClient, g.paths.releasedMember); err != nil {
		return err
	}
	if _, err = g.addCProgram(ctx, cClient, g.paths.cMember); err != nil {
		return err
	}
	return g.awaitSeats(ctx)
}

func (g *game) awaitSeats(ctx context.Context) error {
	return g.await(ctx, patience, g.except(), isSynced)
}

// except returns the ledgers of all members but these.
func (c *cast) except(these ...*member) (ledgers []*ledger) {
	for _, m := range c.members {
		if !slices.Contains(these, m) {
			ledgers = append(ledgers, m.ledger)
		}
	}
	return ledgers
}
