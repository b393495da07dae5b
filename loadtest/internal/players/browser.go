package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/coder/websocket"
	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// largestFrame is well above the relay's window.
const largestFrame = 1 << 20

// browser speaks the framing of docs/websocket.md. It acknowledges once a tick, along with its message.
type browser struct {
	socket *websocket.Conn
	seq    atomic.Uint64 // of the last frame handled
	joined bool
}

type command map[string]any

type frame struct {
	Seq    uint64               `msgpack:"seq"`
	Events []msgpack.RawMessage `msgpack:"events"`
}

type controlEvent struct {
	Op     string `msgpack:"op"`
	Reason string `msgpack:"reason"`
}

func joinAsBrowser(ctx context.Context, address string) (player, error) {
	options := websocket.DialOptions{Subprotocols: []string{"tickrelay.v1"}}
	socket, _, err := websocket.Dial(ctx, address, &options)
	if err != nil {
		return nil, err
	}
	socket.SetReadLimit(largestFrame)
	b := &browser{socket: socket}
	if err := b.join(ctx); err != nil {
		return nil, errors.Join(err, socket.CloseNow())
	}
	return b, nil
}

func (b *browser) join(ctx context.Context) error {
	if err := b.write(ctx, command{"op": "connect"}, command{"op": "join", "id": 1, "room": roomName}); err != nil {
		return err
	}
	for {
		if _, err := b.readFrame(ctx); err != nil || b.joined {
			return err
		}
		if err := b.write(ctx, b.ack()); err != nil {
			return err
		}
	}
}

func (b *browser) ack() command { return command{"op": "ack", "seq": b.seq.Load()} }

func (b *browser) send(ctx context.Context, data []byte) error {
	return b.write(ctx, b.ack(), command{"op": "send", "data": data})
}

func (b *browser) write(ctx context.Context, commands ...command) error {
	encoded, err := msgpack.Marshal(commands)
	if err != nil {
		return err
	}
	return b.socket.Write(ctx, websocket.MessageBinary, encoded)
}

func (b *browser) receive(ctx context.Context, messages *atomic.Int64) error {
	for {
		received, err := b.readFrame(ctx)
		if err != nil {
			return err
		}
		messages.Add(received)
	}
}

func (b *browser) readFrame(ctx context.Context) (messages int64, err error) {
	_, encoded, err := b.socket.Read(ctx)
	if err != nil {
		return 0, err
	}
	var f frame
	if err := msgpack.Unmarshal(encoded, &f); err != nil {
		return 0, err
	}
	for _, event := range f.Events {
		// Only messages and state values are arrays, and nobody here writes state.
		if len(event) > 0 && msgpcode.IsFixedArray(event[0]) {
			messages++
		} else if err := b.handleControl(event); err != nil {
			return 0, err
		}
	}
	if f.Seq != 0 {
		b.seq.Store(f.Seq)
	}
	return messages, nil
}

func (b *browser) handleControl(encoded []byte) error {
	var event controlEvent
	if err := msgpack.Unmarshal(encoded, &event); err != nil {
		return err
	}
	switch {
	case event.Op == "joined":
		b.joined = true
	case event.Op == "closed", event.Op == "reply" && event.Reason != "":
		return fmt.Errorf("the relay sent %s: %s", event.Op, event.Reason)
	}
	return nil
}

func (b *browser) Close() error { return b.socket.Close(websocket.StatusNormalClosure, "") }
