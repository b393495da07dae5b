package transport

import "time"

// Wake-ups cost more than datagrams do, so sockets are read in batches with pauses between, as a network
// card moderates its interrupts.
const (
	// quietAfter is the silence after which it is cheaper to wake for the next datagram than to keep looking.
	quietAfter = 100 * time.Millisecond

	// Datagrams that should not wait are a stream at streamCount in a streamWindow: 1,000 a second.
	streamWindow = 100 * time.Millisecond
	streamCount  = 100
	// shortPause is what they wait for then, and the least that any pause lasts.
	shortPause = 300 * time.Microsecond

	// datagramOverhead is about what the kernel charges to a buffer beyond a datagram's bytes.
	datagramOverhead = 1100
	// A pause ends when a part of the buffer has filled, which leaves the rest for a burst.
	bufferPart = 4
	// mostPerPause keeps what a worker has to read before its tick to some 400 small datagrams.
	mostPerPause = 512 << 10
	// The inflow is sampled over inflowWindow. A peak fades by one part in inflowMemory each sample.
	inflowWindow = 10 * time.Millisecond
	inflowMemory = 8
)

// stream notices when datagrams come too often for a wake-up each.
type stream struct {
	windowStart time.Duration
	count       int
	wasDense    bool // in the last window
}

func (s *stream) record(now time.Duration, datagrams int) {
	if elapsed := now - s.windowStart; elapsed >= streamWindow {
		s.wasDense = time.Duration(s.count)*streamWindow >= streamCount*elapsed
		s.windowStart, s.count = now, 0
	}
	s.count += datagrams
}

func (s *stream) dense() bool { return s.wasDense || s.count >= streamCount }

// inflow knows how fast a socket's buffer has lately filled.
type inflow struct {
	budget      int // bytes of the buffer that one pause may fill
	windowStart time.Duration
	filled      int
	peak        float64 // bytes a second
}

func newInflow(bufferBytes int) inflow {
	return inflow{budget: min(bufferBytes/bufferPart, mostPerPause)}
}

func (f *inflow) record(now time.Duration, datagrams, bytes int) {
	f.filled += bytes + datagrams*datagramOverhead
	elapsed := max(now-f.windowStart, 1)
	if elapsed >= inflowWindow || f.filled >= f.budget {
		f.peak = max(float64(f.filled)/elapsed.Seconds(), f.peak-f.peak/inflowMemory)
		f.windowStart, f.filled = now, 0
	}
}

// limit shortens a pause in which the buffer would fill too far.
func (f *inflow) limit(pause time.Duration) time.Duration {
	if f.peak*pause.Seconds() <= float64(f.budget) {
		return pause
	}
	return max(shortPause, time.Duration(float64(f.budget)/f.peak*float64(time.Second)))
}
