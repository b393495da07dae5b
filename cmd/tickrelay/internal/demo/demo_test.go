package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/tickrelay/tickrelay/client"
	"github.com/tickrelay/tickrelay/client/typed"
	"github.com/tickrelay/tickrelay/cmd/tickrelay/internal/logging"
	"github.com/tickrelay/tickrelay/cmd/tickrelay/internal/usage"
	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/arena"
	"github.com/tickrelay/tickrelay/relay"
)

func TestDemoServesThePageAndBotsThatObeyItsControls(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(err)
	server, err := relay.Listen(relay.Config{Address: "127.0.0.1:0"})
	must(err)
	ended := make(chan error)
	go func() {
		ended <- (&Command{Bots: 3}).serve(ctx, server, listener, &logging.Output{Log: zerolog.Nop(), Stdout: io.Discard})
	}()
	defer func() {
		stop()
		must(<-ended)
	}()

	for path, want := range map[string]string{"/": `id="` + lossProperty + `"`, "/arena.js": delayProperty} {
		response, err := http.Get("http://" + listener.Addr().String() + path)
		must(err)
		body, err := io.ReadAll(response.Body)
		must(errors.Join(err, response.Body.Close()))
		if !strings.Contains(string(body), want) {
			t.Errorf("%s lacks %s", path, want)
		}
	}

	player, err := client.Dial(ctx, "ws://"+listener.Addr().String()+"/ws", client.Config{Game: arena.Game, Version: arena.Version})
	must(err)
	defer player.Close()
	must(player.Join(client.JoinRequest{Room: arena.Room}).Wait(ctx))
	until := func(holds func(client.Event) bool) {
		t.Helper()
		for {
			event, err := player.Next(ctx)
			if must(err); holds(event) {
				return
			}
		}
	}

	moved := map[codec.MemberID]bool{}
	until(func(event client.Event) bool {
		if pose, err := typed.Decode[arena.Pose](event.Data); err == nil && pose.Point().Distance(arena.Spawn(event.From).Point()) > 50 {
			moved[event.From] = true
		}
		return len(moved) == 3
	})

	until(func(event client.Event) bool { // a gem is put under each pose, until a bot has taken one
		if pose, err := typed.Decode[arena.Pose](event.Data); err == nil && event.Type == client.State {
			player.SetRoomProperties(codec.Properties{arena.GemProperties[event.From]: fmt.Sprintf("%.0f,%.0f", pose.X, pose.Y)}, nil)
		}
		return event.Type == client.MemberChanged && event.Properties[arena.ScoreProperty] != ""
	})

	player.SetRoomProperties(codec.Properties{lossProperty: "20", delayProperty: "100"}, nil)
	until(func(client.Event) bool {
		return slices.ContainsFunc(server.Room(arena.Game, arena.Room).Members(), func(member relay.MemberInfo) bool {
			stats := member.Session.Stats()
			return member.ID != player.Self() && stats.RTT > 150*time.Millisecond && stats.UploadLoss > 0
		})
	})
}

func TestDemoRefusesBadFlagsAndATakenPort(t *testing.T) {
	const free = "127.0.0.1:0"
	taken, err := net.Listen("tcp", free)
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	for _, c := range []struct {
		command Command
		flag    string
		usage   bool
	}{
		{Command{-1, free, free}, "--bots", true},
		{Command{241, free, free}, "--bots", true},
		{Command{0, "7777", free}, "--listen", true},
		{Command{0, free, "nowhere"}, "--http", true},
		{Command{0, free, taken.Addr().String()}, "--http", false},
	} {
		if err := c.command.Run(); err == nil || !strings.Contains(err.Error(), c.flag) || usage.IsFault(err) != c.usage {
			t.Errorf("%+v: got %v", c.command, err)
		}
	}
}
