package ws

import (
	"bytes"
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/tickrelay/tickrelay/codec"
)

// chunkSize is the step in which a message is read and charged. The first chunk is part of what any
// connection costs and is not charged, so that acknowledgements never wait for memory.
const chunkSize = 4 << 10

var (
	chunks = sync.Pool{New: func() any { return new([chunkSize]byte) }}

	errEndedWhileWaiting = errors.New("the connection ended while its message waited for memory")
)

// batch is the commands of one message.
type batch struct {
	commands []command
	charged  int // to the holding that read was given; whoever takes the batch gives that back
}

// messageReader reads one message, and charges each part before it allocates that.
type messageReader struct {
	socket  *socket
	holding *holding
	locked  bool // it has the holding's reading lock
	charged int
	chunks  [][]byte
}

// read returns the commands of the next message. While there is no memory it stops reading, so that the
// client waits. A message that breaks the rules is a *[codec.Error].
func (s *socket) read(ctx context.Context, limit int, into *holding) (batch, error) {
	kind, body, err := s.conn.Reader(ctx)
	if err != nil {
		return batch{}, err
	}
	if kind != websocket.MessageBinary {
		return batch{}, codec.ProtocolError.With("messages must be binary MessagePack, not text")
	}
	r := messageReader{socket: s, holding: into}
	defer r.release()
	if err := r.readBody(body, limit); err != nil {
		return batch{}, err
	}
	return r.parse()
}

func (r *messageReader) readBody(body io.Reader, limit int) error {
	for size := 0; ; {
		whole, err := r.readChunk(body)
		size += len(r.chunks[len(r.chunks)-1])
		switch {
		case err != nil:
			return err
		case size > limit:
			return codec.MessageTooLarge.With("this WebSocket message may have at most %d bytes", limit)
		case whole:
			return nil
		}
		if err := r.charge(chunkSize); err != nil {
			return err
		}
	}
}

// readChunk takes each part of a long message as a sign of life.
func (r *messageReader) readChunk(body io.Reader) (whole bool, err error) {
	chunk := chunks.Get().(*[chunkSize]byte)
	filled := 0
	for filled < chunkSize && err == nil {
		var n int
		n, err = body.Read(chunk[filled:])
		filled += n
		r.socket.hear()
	}
	r.chunks = append(r.chunks, chunk[:filled])
	if err == io.EOF {
		return true, nil
	}
	return false, err
}

// parse trades the charge for the message's bytes for that of its commands, which may be many times more.
// Only parsing tells how much, so commands that must wait are thrown away and parsed again.
func (r *messageReader) parse() (batch, error) {
	commands, err := parseCommands(r.message())
	if err != nil {
		return batch{}, err
	}
	cost := queuedCost(commands)
	missing := cost - r.charged
	mustWait := missing > 0 && !r.tryCharge(missing)
	if mustWait {
		if err := r.charge(missing); err != nil {
			return batch{}, err
		}
		return r.parse()
	}
	r.charged -= cost
	return batch{commands, cost}, nil
}

func (r *messageReader) message() []byte {
	if len(r.chunks) == 1 {
		return r.chunks[0]
	}
	return bytes.Join(r.chunks, nil)
}

func (r *messageReader) tryCharge(size int) bool {
	r.locked = r.locked || r.holding.reading.TryLock()
	granted := r.locked && r.holding.grow(time.Now(), size)
	if granted {
		r.charged += size
	}
	return granted
}

// charge waits until it is granted, or the connection ends.
func (r *messageReader) charge(size int) error {
	s := r.socket
	defer s.paused.Store(false)
	for !r.tryCharge(size) {
		s.paused.Store(true)
		select {
		case <-time.After(memoryRetry):
			s.hear() // its pongs wait behind this message
		case <-s.ended:
			return errEndedWhileWaiting
		case <-s.written:
			return errEndedWhileWaiting
		}
	}
	return nil
}

func (r *messageReader) release() {
	for _, chunk := range r.chunks {
		chunks.Put((*[chunkSize]byte)(chunk[:chunkSize]))
	}
	if r.locked {
		r.holding.adjust(time.Now(), -r.charged)
		r.holding.finish()
		r.holding.reading.Unlock()
	}
}
