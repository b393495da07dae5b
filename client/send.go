package client

import (
	"context"
	"errors"
	"time"

	"github.com/tickrelay/tickrelay/codec"
)

// sendSpacing lets the messages of a loop that calls Send share datagrams.
const sendSpacing = time.Millisecond

// Send queues a copy of the message, and sees that it goes out. If the send queue is full, it waits.
func (c *Client) Send(ctx context.Context, message codec.Message) error {
	return c.await(ctx, func(now time.Duration) (bool, error) {
		err := c.player.Send(&message)
		if errors.Is(err, codec.QueueFull) {
			return false, nil
		}
		if err == nil {
			c.flushBy = min(c.flushBy, c.flushed+sendSpacing)
			c.service(now, message.Urgent)
		}
		return true, err
	})
}

// TrySend queues a copy of the message, which goes out with the next [Client.Flush] or within 50 ms. If the
// send queue is full, it returns [codec.QueueFull].
func (c *Client) TrySend(message codec.Message) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.queued(c.player.Send(&message))
}

// queued sees that data goes out within 50 ms even if the game never flushes.
func (c *Client) queued(err error) error {
	if err == nil && !c.unflushed {
		c.unflushed = true
		now := c.now()
		c.flushBy = min(c.flushBy, c.player.Deadline(now))
		c.arm(now, min(c.armed, c.flushBy))
	}
	return err
}

// SetState writes the value of one of the client's own keys. It replaces a value that is not sent yet,
// never waits, and goes out with the next [Client.Flush] or within 50 ms.
func (c *Client) SetState(key uint32, data []byte) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.queued(c.player.SetState(codec.StateID{Origin: c.player.Room().Self, Key: key}, data, nil))
}

// WriteState is [Client.SetState] for any entry that the client owns, whoever created it. If options is
// not nil, they hold from now on. The relay refuses a write to another member's entry with a [Notice].
func (c *Client) WriteState(id codec.StateID, data []byte, options *codec.StateOptions) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.queued(c.player.SetState(id, data, options))
}

// Flush sends what is queued, in as few datagrams as it can. Call it once a frame.
func (c *Client) Flush() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.service(c.now(), true)
}
