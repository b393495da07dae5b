package join

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"time"

	"github.com/tickrelay/tickrelay/client"
	"github.com/tickrelay/tickrelay/codec"
)

// rejoinPause is how often a line is tried again while the member is on its way back to the room.
const rejoinPause = 50 * time.Millisecond

// lineSender sends each line of input as a message, or as the value of key 0.
type lineSender struct {
	client    *client.Client
	mode      codec.Mode
	state     bool
	hostOwned *hostEntry   // nil unless the state is
	skipped   atomic.Int64 // lines over the limit
}

func (s *lineSender) limit() int {
	limits := s.client.Limits()
	if s.state {
		return limits.StateValue
	}
	if s.mode.IsReliable() {
		return limits.Reliable
	}
	return limits.Unreliable
}

// sendAll reports a line that is too long, and goes on with the next.
func (s *lineSender) sendAll(ctx context.Context, input io.Reader) error {
	limit := s.limit()
	lines := bufio.NewReaderSize(input, limit+len("\r\n"))
	for number := 1; ; number++ {
		line, err := lines.ReadSlice('\n')
		text := bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r"))
		if len(text) > limit {
			s.skipped.Add(1)
			fmt.Fprintf(os.Stderr, "tickrelay: line %d is not sent: %s: the limit in this mode is %d bytes\n", number, codec.MessageTooLarge, limit)
			for errors.Is(err, bufio.ErrBufferFull) {
				_, err = lines.ReadSlice('\n')
			}
		} else if len(line) > 0 {
			if err := s.send(ctx, text); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("read the input: %w", err)
		}
	}
}

// leave waits for a rejoin that is under way, so that the seat is given up.
func (s *lineSender) leave(ctx context.Context) error {
	for s.client.Self() == 0 && ctx.Err() == nil {
		time.Sleep(rejoinPause)
	}
	return s.client.Leave().Wait(ctx)
}

func (s *lineSender) send(ctx context.Context, text []byte) (err error) {
	for {
		switch {
		case s.hostOwned != nil:
			err = s.hostOwned.write(text)
		case s.state:
			err = s.client.SetState(0, text)
			s.client.Flush()
		default:
			err = s.client.Send(ctx, codec.Message{Data: text, Mode: s.mode})
		}
		if !errors.Is(err, codec.NotInRoom) || ctx.Err() != nil {
			return err
		}
		time.Sleep(rejoinPause)
	}
}
