package crosstest

import (
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tickrelay/tickrelay/client"
	"github.com/tickrelay/tickrelay/codec"
)

// goPuppet knows the commands and the events that a mixed room needs.
type goPuppet struct {
	*client.Client
	calls []*client.Call
}

func goExchange(t *testing.T) func(string) ([]string, string) {
	var g goPuppet
	t.Cleanup(func() {
		if g.Client != nil {
			_ = g.Close()
		}
	})
	return func(line string) ([]string, string) {
		if line == "poll" {
			return g.poll(), "ok"
		}
		return nil, g.run(append(strings.Fields(line), "", "", ""))
	}
}

func outcome(err error) string {
	if err != nil {
		return err.Error()
	}
	return "ok"
}

func (g *goPuppet) run(words []string) string {
	first, _ := strconv.Atoi(words[1])
	second, _ := strconv.Atoi(words[2])
	var err error
	switch words[0] {
	case "connect":
		g.Client, err = client.Connect(words[1], client.Config{Name: words[2], ConnectTimeout: time.Minute})
	case "join":
		return g.track(g.Join(client.JoinRequest{Room: words[1]}))
	case "leave":
		return g.track(g.Leave())
	case "set_host":
		return g.track(g.SetHost(codec.MemberID(first)))
	case "send":
		payload, _ := base64.StdEncoding.DecodeString(words[3])
		err = g.TrySend(codec.Message{Mode: codec.Mode(first), Channel: uint8(second), Data: payload})
	case "state":
		payload, _ := base64.StdEncoding.DecodeString(words[2])
		err = g.SetState(uint32(first), payload)
	case "move":
		err = g.Move()
	case "clock":
		return fmt.Sprint(g.Clock().Time.Microseconds())
	default:
		return "unknown command"
	}
	return outcome(err)
}

func (g *goPuppet) track(call *client.Call) string {
	g.calls = append(g.calls, call)
	return strconv.Itoa(len(g.calls))
}

func (g *goPuppet) poll() (lines []string) {
	g.Flush()
	for _, e := range g.Poll(nil) {
		payload := base64.StdEncoding.EncodeToString(e.Data)
		switch e.Type {
		case client.Message:
			lines = append(lines, fmt.Sprintf("message %d %d %d %s", e.From, e.Mode, e.Channel, payload))
		case client.State:
			lines = append(lines, fmt.Sprintf("state %d %d %d %s", e.ID.Origin, e.ID.Key, e.From, payload))
		case client.HostChanged:
			lines = append(lines, fmt.Sprintf("host_changed %d", e.Host))
		case client.Synced:
			lines = append(lines, "synced")
		case client.MemberJoined:
			lines = append(lines, fmt.Sprintf("member_joined %d %s", e.From, e.Name))
		case client.MemberLeft:
			lines = append(lines, fmt.Sprintf("member_left %d %s", e.From, string(e.Reason)))
		case client.Closed:
			lines = append(lines, "closed "+string(e.Reason))
		}
	}
	for i, call := range g.calls {
		if call == nil {
			continue
		}
		if done, err := call.Result(); done {
			lines, g.calls[i] = append(lines, fmt.Sprintf("reply %d %s", i+1, outcome(err))), nil
		}
	}
	return lines
}
