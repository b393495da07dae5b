package transport

import (
	"errors"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/tickrelay/tickrelay/internal/rawudp"
)

const (
	// arenaBytes is small enough to stay in cache between sealing and sending.
	arenaBytes  = 128 << 10
	maxMessages = 128

	// The kernel's limits on a segmented message; newer kernels allow more segments.
	maxSegments       = 64
	maxSegmentedBytes = 65_000
)

// batchSender lays datagrams end to end, so that a run to one path is one segmented message.
type batchSender struct {
	listener *fastListener
	fd       int
	write    func(fd int, messages []rawudp.Message) (int, error)
	arena    []byte // its length is what is queued
	messages []rawudp.Message
	single   [1]rawudp.Message
}

func newBatchSender(l *fastListener, fd int) *batchSender {
	return &batchSender{
		listener: l,
		fd:       fd,
		write:    rawudp.NewWriter(maxMessages).Write,
		arena:    make([]byte, 0, arenaBytes),
		messages: make([]rawudp.Message, 0, maxMessages),
	}
}

func (s *batchSender) Buffer() []byte {
	used := len(s.arena)
	return s.arena[used : used : used+datagramRoom]
}

func (s *batchSender) Send(to *Path, n int) {
	used := len(s.arena)
	s.arena = s.arena[:used+n]
	if last := len(s.messages) - 1; last >= 0 && s.canExtend(&s.messages[last], to, n) {
		m := &s.messages[last]
		m.Data = m.Data[:len(m.Data)+n]
	} else {
		s.messages = append(s.messages, rawudp.Message{Remote: to.Remote, Local: to.Local, Data: s.arena[used:], Segment: n})
	}
	if len(s.messages) == maxMessages || len(s.arena)+datagramRoom > arenaBytes {
		s.Flush()
	}
}

func (s *batchSender) canExtend(m *rawudp.Message, to *Path, n int) bool {
	return m.Remote == to.Remote && m.Local == to.Local &&
		n > 0 && n <= m.Segment && len(m.Data)%m.Segment == 0 &&
		len(m.Data)+n <= min(maxSegments*m.Segment, maxSegmentedBytes) &&
		s.listener.segmenting.Load()
}

func (s *batchSender) Flush() {
	if len(s.messages) > 0 {
		s.listener.whileOpen(s.writeQueued)
		s.messages, s.arena = s.messages[:0], s.arena[:0]
	}
}

// writeQueued gets past at least one message with each call, so no error can make it spin.
func (s *batchSender) writeQueued() {
	for rest := s.messages; len(rest) > 0; {
		sent, err := s.write(s.fd, rest)
		if err != nil {
			s.handleFailure(&rest[0], err)
			sent = 1
		}
		rest = rest[sent:]
	}
}

func (s *batchSender) handleFailure(m *rawudp.Message, err error) {
	l := s.listener
	if !m.Segmented() {
		l.sendErrors.Add(1)
		return
	}
	deviceFault, invalid := errors.Is(err, unix.EIO), errors.Is(err, unix.EINVAL)
	if narrowPath := errors.Is(err, unix.EMSGSIZE); !deviceFault && !invalid && !narrowPath {
		l.sendErrors.Add(uint64((len(m.Data) + m.Segment - 1) / m.Segment))
		return
	}
	// One client's bad address gives EINVAL too, and must not slow everybody.
	sentAll := s.writeUnsegmented(m)
	if (deviceFault || invalid && sentAll) && l.segmenting.Swap(false) {
		l.log.Warn().Err(err).Msg("UDP segmentation offload failed and is now off")
	}
}

func (s *batchSender) writeUnsegmented(m *rawudp.Message) (sentAll bool) {
	sentAll, s.single[0] = true, *m
	for datagram := range slices.Chunk(m.Data, m.Segment) {
		s.single[0].Data = datagram
		if _, err := s.write(s.fd, s.single[:]); err != nil {
			s.listener.sendErrors.Add(1)
			sentAll = false
		}
	}
	return sentAll
}
