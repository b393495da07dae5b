package transport

import (
	"errors"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tickrelay/tickrelay/relay/internal/alarm"
)

// sidePause is for a stream of handshakes, which have a round trip or two ahead of them anyway.
const sidePause = 2 * time.Millisecond

// side reads the socket for handshakes and for clients that have lost contact.
type side struct {
	inbox   *inbox
	wakeFD  int // an eventfd that ends the poll
	alarm   *alarm.Alarm
	closing *atomic.Bool
	stream  stream
}

// serve returns nil once the listener is closing.
func (s *side) serve(h Handler) error {
	for !s.closing.Load() {
		emptied, err := s.drain(h)
		if err == nil && emptied {
			err = s.wait()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *side) drain(h Handler) (emptied bool, err error) {
	in := s.inbox
	for in.count = 0; in.count < maxDrain && !emptied; emptied = !in.mayHaveMore() {
		if err := in.fill(); err != nil {
			return false, err
		}
		in.handOver(h, endOfTime)
	}
	s.stream.record(time.Since(in.origin), in.count)
	return emptied, nil
}

func (s *side) wait() error {
	if s.stream.dense() {
		s.alarm.Set(s.inbox.inflow.limit(sidePause))
		s.alarm.Wait()
		return nil
	}
	watched := []unix.PollFd{{Fd: int32(s.inbox.fd), Events: unix.POLLIN}, {Fd: int32(s.wakeFD), Events: unix.POLLIN}}
	if _, err := unix.Poll(watched, -1); err != nil && !errors.Is(err, unix.EINTR) {
		return os.NewSyscallError("poll", err)
	}
	return nil
}

// interrupt ends a wait, once closing is set.
func (s *side) interrupt() error {
	_, err := unix.Write(s.wakeFD, []byte{1, 0, 0, 0, 0, 0, 0, 0})
	return err
}
