package admin

import (
	"context"
	"net/http"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay/internal/seam"
)

const maxDrainTimeout = 30 * 24 * time.Hour

// beginDrain starts another drain only for a nearer deadline, so that the players learn of it. The first to end stops the relay.
func (a *api) beginDrain(timeout time.Duration) (left time.Duration) {
	end, deadline := &seam.Of(a.server).DrainEnd, time.Now().Add(timeout)
	if !end.Advance(deadline) {
		left, _ = end.Left()
		return left
	}
	go func() {
		ctx, cancel := context.WithDeadline(context.Background(), deadline)
		defer cancel()
		a.server.Drain(ctx)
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
	body.Timeout = a.beginDrain(time.Duration(body.Timeout) * time.Millisecond).Milliseconds()
	// Whoever has the answer must find the relay not ready. Drain sees to that first of all.
	for !a.server.Draining() {
		time.Sleep(time.Millisecond)
	}
	return http.StatusAccepted, body, nil
}
