package client

import (
	"context"

	"github.com/tickrelay/tickrelay/codec"
)

// Call is a request that is under way. Requests are carried out in the order in which they were made,
// whether or not anyone waits for them.
type Call struct {
	done  chan struct{}
	reply *codec.Control
	err   error
}

func newCall() *Call { return &Call{done: make(chan struct{})} }

// Done returns a channel that is closed when the request is answered, or the session has ended.
func (c *Call) Done() <-chan struct{} { return c.done }

// Result never waits. It reports whether the request is over, and if so, why it failed.
func (c *Call) Result() (done bool, err error) {
	select {
	case <-c.done:
		return true, c.err
	default:
		return false, nil
	}
}

// Wait returns the request's outcome. If ctx ends first, the request still goes on.
func (c *Call) Wait(ctx context.Context) error {
	select {
	case <-c.done:
		return c.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *Call) finish(reply *codec.Control, err error) {
	c.reply, c.err = reply, err
	close(c.done)
}

func (c *Client) request(request *codec.Control) *Call {
	call := newCall()
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.player.Request(request, call.finish); err != nil {
		call.finish(nil, err)
	}
	c.service(c.now(), false)
	return call
}
