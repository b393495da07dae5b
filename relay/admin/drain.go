package admin

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay"
)

const maxDrainTimeout = 30 * 24 * time.Hour

// drainer lets a later request only bring the end nearer.
type drainer struct {
	mu       sync.Mutex
	deadline time.Time
}

// drain starts another drain for a nearer deadline, so that the players learn of it. The first to end stops the relay.
func (d *drainer) drain(server *relay.Server, timeout time.Duration) (left time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	deadline := time.Now().Add(timeout)
	if !d.deadline.IsZero() && !deadline.Before(d.deadline) {
		return max(time.Until(d.deadline), 0)
	}
	d.deadline = deadline
	go func() {
		ctx, cancel := context.WithDeadline(context.Background(), deadline)
		defer cancel()
		server.Drain(ctx)
	}()
	return timeout
}

func (a *api) drain(r *http.Request) (int, any, error) {
	body := struct {
		Timeout int64 `json:"timeout_ms"`
	}{min(a.config.DrainTimeout, maxDrainTimeout).Milliseconds()}
	if err := readBody(r, &body); err != nil {
		return 0, nil, err
	}
	if body.Timeout < 0 || body.Timeout > maxDrainTimeout.Milliseconds() {
		return 0, nil, codec.BadRequest.With("timeout_ms must be from 0 to %d", maxDrainTimeout.Milliseconds())
	}
	body.Timeout = a.drainer.drain(a.server, time.Duration(body.Timeout)*time.Millisecond).Milliseconds()
	// Whoever has the answer must find the relay not ready. Drain sees to that first of all.
	for !a.server.Draining() {
		time.Sleep(time.Millisecond)
	}
	return http.StatusAccepted, body, nil
}
