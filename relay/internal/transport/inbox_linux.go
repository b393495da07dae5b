package transport

import (
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tickrelay/tickrelay/internal/rawudp"
)

const (
	readBatch = 64
	// maxDrain bounds the time that a flood can take from whoever reads.
	maxDrain = 1024
)

// inbox is a socket, with the datagrams that have been read from it and not handled yet.
// Its times are since origin.
type inbox struct {
	fd     int
	origin time.Time
	reader *rawudp.Reader
	inflow inflow

	batch      [readBatch]Datagram
	arrivals   [readBatch]time.Duration
	next, read int           // in the batch
	emptyAt    time.Duration // all that came before this has been read
	count      int           // datagrams since the caller last cleared it
}

func newInbox(fd int, origin time.Time) (*inbox, error) {
	if err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TIMESTAMPNS, 1); err != nil {
		return nil, os.NewSyscallError("setsockopt", err)
	}
	bufferBytes, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF)
	if err != nil {
		return nil, os.NewSyscallError("getsockopt", err)
	}
	return &inbox{fd: fd, origin: origin, reader: rawudp.NewReader(readBatch, datagramRoom), inflow: newInflow(bufferBytes)}, nil
}

// fill reads the next batch. The last must have been handled.
func (in *inbox) fill() error {
	began := time.Since(in.origin)
	count, err := in.reader.Read(in.fd)
	clock := time.Now()
	now := clock.Sub(in.origin)
	in.next, in.read = 0, count
	bytes := 0
	for i := range count {
		received := in.reader.Datagram(i)
		in.batch[i] = Datagram{Path: Path{received.Remote, received.Local}, Data: received.Data}
		bytes += len(received.Data)
		// The kernel stamps by the wall clock, which may be set at any moment.
		age := time.Duration(clock.UnixNano() - received.UnixNano)
		in.arrivals[i] = now - min(max(age, 0), now-in.emptyAt)
	}
	if count < readBatch {
		in.emptyAt = began
	}
	in.count += count
	in.inflow.record(now, count, bytes)
	return os.NewSyscallError("recvmmsg", err)
}

func (in *inbox) holdsAny() bool { return in.next < in.read }

// mayHaveMore reports whether the last read left datagrams in the socket.
func (in *inbox) mayHaveMore() bool { return in.read == readBatch }

// horizon returns a time before which nothing came that is still to be handled.
func (in *inbox) horizon() time.Duration {
	if in.holdsAny() {
		return in.arrivals[in.next]
	}
	return in.emptyAt
}

// handOver passes on the datagrams that came no later than until, and reports whether there were any.
func (in *inbox) handOver(to Handler, until time.Duration) bool {
	first := in.next
	if !in.holdsAny() || in.arrivals[first] > until {
		return false
	}
	now := time.Since(in.origin)
	for ; in.holdsAny() && in.arrivals[in.next] <= until; in.next++ {
		in.batch[in.next].Waited = now - in.arrivals[in.next]
	}
	to.Datagrams(in.batch[first:in.next])
	return true
}
