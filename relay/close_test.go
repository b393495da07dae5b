package relay_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tickrelay/tickrelay/client"
	"github.com/tickrelay/tickrelay/relay"
)

func TestCloseCancelsBlockingHooksAndWaitsForThem(t *testing.T) {
	for name, hooksOf := range map[string]func(block func(context.Context) error) relay.Hooks{
		"OnConnect": func(block func(context.Context) error) relay.Hooks {
			return relay.Hooks{OnConnect: func(ctx context.Context, _ *relay.ConnectRequest) error { return block(ctx) }}
		},
		"OnCreate": func(block func(context.Context) error) relay.Hooks {
			return relay.Hooks{OnCreate: func(ctx context.Context, _ *relay.Session, _ *relay.RoomSpec) error { return block(ctx) }}
		},
		"OnJoin": func(block func(context.Context) error) relay.Hooks {
			return relay.Hooks{OnJoin: func(ctx context.Context, _ *relay.Room, _ *relay.Session, _ []byte) error { return block(ctx) }}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			entered, closed := make(chan struct{}), make(chan struct{})
			var returned atomic.Bool
			hooks := hooksOf(func(ctx context.Context) error {
				close(entered)
				<-ctx.Done()
				select { // a Close that does not wait comes first
				case <-closed:
				case <-time.After(500 * time.Millisecond):
					returned.Store(true)
				}
				return ctx.Err()
			})
			server, err := relay.Listen(relay.Config{Address: "127.0.0.1:0", Hooks: hooks, HookTimeout: 10 * time.Minute})
			if err != nil {
				t.Fatal(err)
			}
			go func() { _ = server.Serve(context.Background()) }()
			c, err := client.Connect(server.URL(), client.Config{ConnectTimeout: time.Minute})
			if err != nil {
				t.Fatal(err)
			}
			defer c.Close()
			c.Join(client.JoinRequest{Room: "x"})
			<-entered
			server.Close()
			if !returned.Load() {
				t.Error("Close returned while the hook ran")
			}
			close(closed)
		})
	}
}
