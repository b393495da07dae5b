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
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	botCount = 126 // the host and the late joiner among them
	// drainTimeout leaves time for a last message over a bad link. Nobody leaves, so all of it passes.
	drainTimeout = 5 * time.Second
)

// member is a ledger, and the way to tell its member to "play" or "stop".
type member struct {
	*ledger
	order func(string)
	bot   *bot // nil in another process
}

// cast is the relay and the members of one game.
type cast struct {
	relay, hostProcess *process
	address            netip.AddrPort
	members            []*member
	// The members with a part of their own.
	host, heir, sleeper, mover, uploader *member
	endings                              []func()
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

// startRelay returns the relay's WebSocket address. Pages from origin may connect.
func (g *game) startRelay(origin string) (url string, err error) {
	cmd := exec.Command(g.paths.relay, "serve", "--listen", "127.0.0.1:0", "--ws", "127.0.0.1:0", "--ws-origin", origin,
		"--tick-rate", strconv.Itoa(tickRate), "--drain-timeout", drainTimeout.String(), "--log-level", "warn")
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "TICKRELAY_") })
	if g.relay, err = g.start(cmd); err != nil {
		return "", err
	}
	if err = g.relay.out.SetReadDeadline(time.Now().Add(patience)); err != nil {
		return "", err
	}
	for lines := bufio.NewScanner(g.relay.out); lines.Scan(); {
		if words := strings.Fields(lines.Text()); len(words) > 2 && words[0] == "listening" {
			g.address, err = netip.ParseAddrPort(words[2])
		} else if len(words) > 1 && words[0] == "websocket" {
			return words[1], err
		}
	}
	return "", errors.New("the relay did not start")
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
	if m.bot, err = startBot(ctx, c.address.String(), m.record); err != nil {
		return nil, err
	}
	m.order, c.members = m.bot.order, append(c.members, m)
	return m, nil
}

func (g *game) addHost() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if g.hostProcess, err = g.start(exec.Command(self, "-host-at", g.address.String())); err == nil {
		g.host = g.addRemote("the host", goBots, g.hostProcess.in, g.hostProcess.out)
	}
	return err
}

func (g *game) addCClient(ctx context.Context) error {
	address, err := g.startBadLink(ctx, g.address)
	if err != nil {
		return err
	}
	p, err := g.start(exec.Command(g.paths.cMember, address))
	if err == nil {
		g.addRemote(cClient, cClient, p.in, p.out)
	}
	return err
}

// assemble starts the relay and fills the room, but for the late joiner of a disturbed game.
func (g *game) assemble(ctx context.Context) error {
	site, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	g.atEnd(func() { site.Close() })
	url, err := g.startRelay("http://" + site.Addr().String())
	if err != nil {
		return err
	}
	// The first to join is the host, and the second is next in line.
	if err = errors.Join(g.addHost(), g.awaitSeats(ctx)); err != nil {
		return err
	}
	if g.heir, err = g.addBot(ctx, "the heir"); err != nil {
		return err
	}
	if err = g.awaitSeats(ctx); err != nil {
		return err
	}
	page, err := g.openPage(ctx, site, url)
	if err != nil {
		return err
	}
	g.addRemote(browser, browser, page, page)
	bots := botCount
	if g.disturbed {
		bots--
	}
	for i := 3; i <= bots; i++ {
		if _, err = g.addBot(ctx, fmt.Sprint("bot ", i)); err != nil {
			return err
		}
	}
	last := g.members[len(g.members)-3:]
	g.sleeper, g.mover, g.uploader = last[0], last[1], last[2]
	return errors.Join(g.addCClient(ctx), g.awaitSeats(ctx))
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
