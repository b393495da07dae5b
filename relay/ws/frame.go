package ws

import (
	"bytes"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/player"
)

// The first element of the events that are arrays, because they are most of the traffic.
const (
	kindMessage = 1
	kindState   = 2
)

// header is what a frame says besides its events.
type header struct {
	Seq    int64  `msgpack:"seq,omitempty"`
	Taken  int64  `msgpack:"taken,omitempty"`
	Queued int    `msgpack:"queued,omitempty"`
	Secret []byte `msgpack:"secret,omitempty"`
}

// events is a run of encoded events.
type events struct {
	bytes []byte
	count int
}

func (e *events) add(more events) {
	e.bytes, e.count = append(e.bytes, more.bytes...), e.count+more.count
}

// EncodeMsgpack implements msgpack.CustomEncoder.
func (e events) EncodeMsgpack(encoder *msgpack.Encoder) error {
	if err := encoder.EncodeArrayLen(e.count); err != nil {
		return err
	}
	_, err := encoder.Writer().Write(e.bytes)
	return err
}

func mustMarshal(v any) []byte {
	encoded, err := codec.Marshal(v)
	if err != nil {
		panic(err) // every field of this file's types can be encoded
	}
	return encoded
}

func encodeFrame(h header, e events) []byte {
	return mustMarshal(&struct {
		header `msgpack:",inline"`
		Events events `msgpack:"events"`
	}{h, e})
}

func encodeControl(c *codec.Control) events { return events{mustMarshal(c), 1} }

type pong struct {
	Op         codec.Op `msgpack:"op"`
	ID         int64    `msgpack:"id"`
	Data       []byte   `msgpack:"data,omitempty"`
	Instance   string   `msgpack:"instance,omitempty"`
	TimeMicros int64    `msgpack:"time_us,omitempty"`
	Dropped    uint64   `msgpack:"dropped,omitempty"`
}

type removal struct {
	Op     codec.Op       `msgpack:"op"`
	Origin codec.MemberID `msgpack:"origin"`
	Key    uint32         `msgpack:"key"`
	Hidden bool           `msgpack:"hidden,omitempty"`
}

// eventEncoder reuses one buffer for messages and state.
type eventEncoder struct {
	buffer  bytes.Buffer
	encoder *msgpack.Encoder
}

// encode returns bytes that are valid until the next call.
func (w *eventEncoder) encode(e *player.Event) events {
	switch e.Type {
	case player.Message:
		return w.array(kindMessage, e, uint64(e.Channel), uint64(e.Mode))
	case player.State:
		return w.array(kindState, e, uint64(e.ID.Origin), uint64(e.ID.Key))
	case player.StateRemoved:
		return events{mustMarshal(&removal{opStateRemoved, e.ID.Origin, e.ID.Key, e.Hidden}), 1}
	}
	control := *e.Control
	control.ID = 0 // the player's own
	switch {
	case e.Type == player.Connected:
		control.Op = opConnected
	case e.Type == player.Closed && control.Op != codec.OpRedirect:
		control.Op = opClosed
	}
	return encodeControl(&control)
}

// trim lets go of a buffer that a large event has left, since nothing is charged for it.
func (w *eventEncoder) trim() {
	if w.buffer.Cap() > chunkSize {
		w.buffer = bytes.Buffer{}
	}
}

// array ignores errors, since a bytes.Buffer has none.
func (w *eventEncoder) array(kind uint64, e *player.Event, first, second uint64) events {
	if w.encoder == nil {
		w.encoder = msgpack.NewEncoder(&w.buffer)
	}
	w.buffer.Reset()
	_ = w.encoder.EncodeArrayLen(6)
	for _, number := range [...]uint64{kind, uint64(e.From), first, second, e.Tick} {
		_ = w.encoder.EncodeUint(number)
	}
	_ = w.encoder.EncodeBytesLen(len(e.Data))
	w.buffer.Write(e.Data)
	return events{w.buffer.Bytes(), 1}
}
