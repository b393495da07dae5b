package relay

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/room"
)

// Stats are a relay's figures. Counts are since it started; those of sessions' queues may lag by a second.
type Stats struct {
	Sessions, Rooms int
	Buffered        int // bytes, of Config.MaxBuffered

	Handshakes                        uint64
	PacketsIn, PacketsOut             uint64
	BytesIn, BytesOut                 uint64 // of UDP payload
	MessagesIn                        uint64 // messages and state writes
	Deliveries                        uint64 // the same times recipients
	Resends                           uint64
	Ticks, SkippedTicks               uint64
	Drops                             map[string]uint64       // by cause; docs/operations.md lists them
	Closes                            map[codec.Reason]uint64 // of sessions; beyond 64 reasons, under "other"
	TickDuration, RoundTrip, QueueAge Histogram
}

// Histogram counts durations.
type Histogram struct {
	Bounds []time.Duration // upper bounds, ascending
	Counts []uint64        // for each bound, and one more for what exceeds them all; not cumulative
	Sum    time.Duration
}

// SessionStats describe one client's link and queues, as of a second ago at most.
type SessionStats struct {
	RTT, Jitter              time.Duration
	QueueAge                 time.Duration // of the oldest reliable data that it has not acknowledged
	Silence                  time.Duration // since its last packet
	Loss                     float32       // recent share of the packets to it
	UploadLoss               float32       // and from it
	DropRate                 float32       // Stale and Superseded together, a second, lately
	SendBudget               int           // bytes a second that its link is believed to take
	Backlog                  int           // reliable bytes for it
	UnreliableQueued         int           // bytes
	StateQueued              int           // entries
	Held                     int           // bytes from it that wait for reassembly or flow control
	BytesSent, BytesReceived uint64
	Resends                  uint64
	Stale                    uint64 // unreliable messages for it that were dropped
	Superseded               uint64 // state values for it that a newer one replaced
}

type dropCause uint8

const (
	dropMalformed dropCause = iota
	dropUnknownSession
	dropForged
	dropReplayed
	dropUploadQuota
	dropRingFull
	dropHandshakeLoad
	dropNotInRoom
	dropMessageQuota
	dropOutOfOrder
	dropHook
	dropStateRefused
	dropStale
	dropSuperseded
	dropCauses
	notDropped
)

var dropNames = [dropCauses]string{
	"malformed", "unknown_session", "forged", "replayed", "upload_quota", "ring_full", "handshake_load",
	"not_in_room", "message_quota", "out_of_order", "hook", "state_refused", "stale", "superseded",
}

var histogramBounds = [...]time.Duration{
	25 * time.Microsecond, 100 * time.Microsecond, 250 * time.Microsecond, 500 * time.Microsecond,
	time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond, 10 * time.Millisecond, 25 * time.Millisecond,
	50 * time.Millisecond, 100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 5 * time.Second, 30 * time.Second,
}

type histogram struct {
	counts [len(histogramBounds) + 1]atomic.Uint64
	sum    atomic.Int64
}

func (h *histogram) add(d time.Duration) {
	bucket, _ := slices.BinarySearch(histogramBounds[:], d)
	h.counts[bucket].Add(1)
	h.sum.Add(int64(d))
}

func (h *histogram) addTo(total *Histogram) {
	if total.Bounds == nil {
		total.Bounds, total.Counts = slices.Clone(histogramBounds[:]), make([]uint64, len(h.counts))
	}
	for i := range h.counts {
		total.Counts[i] += h.counts[i].Load()
	}
	total.Sum += time.Duration(h.sum.Load())
}

// counters are kept by each worker, and once for the rest, so that cores do not contend for them.
type counters struct {
	handshakes, packetsIn, packetsOut, bytesIn, bytesOut atomic.Uint64
	messages, deliveries, resends, ticks, skippedTicks   atomic.Uint64
	drops                                                [dropCauses]atomic.Uint64
	tickDuration, roundTrip, queueAge                    histogram

	mu     sync.Mutex
	closes map[codec.Reason]uint64
}

func (c *counters) drop(cause dropCause, n uint64) {
	if n > 0 {
		c.drops[cause].Add(n)
	}
}

func (c *counters) addRoom(counts room.Counts) {
	if counts == (room.Counts{}) {
		return
	}
	c.ticks.Add(counts.Ticks)
	c.skippedTicks.Add(counts.SkippedTicks)
	c.messages.Add(counts.Messages)
	c.deliveries.Add(counts.Deliveries)
	c.drop(dropMessageQuota, counts.OverQuota)
	c.drop(dropOutOfOrder, counts.OutOfOrder)
	c.drop(dropHook, counts.Filtered)
	c.drop(dropStateRefused, counts.RefusedState)
}

func (c *counters) closed(reason codec.Reason) {
	const maxReasons = 64 // hooks choose their own
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closes == nil {
		c.closes = map[codec.Reason]uint64{}
	}
	if c.closes[reason] == 0 && len(c.closes) >= maxReasons {
		reason = "other"
	}
	c.closes[reason]++
}

func (c *counters) addTo(s *Stats) {
	s.Handshakes += c.handshakes.Load()
	s.PacketsIn, s.PacketsOut = s.PacketsIn+c.packetsIn.Load(), s.PacketsOut+c.packetsOut.Load()
	s.BytesIn, s.BytesOut = s.BytesIn+c.bytesIn.Load(), s.BytesOut+c.bytesOut.Load()
	s.MessagesIn, s.Deliveries = s.MessagesIn+c.messages.Load(), s.Deliveries+c.deliveries.Load()
	s.Ticks, s.SkippedTicks = s.Ticks+c.ticks.Load(), s.SkippedTicks+c.skippedTicks.Load()
	s.Resends += c.resends.Load()
	for cause, name := range dropNames {
		s.Drops[name] += c.drops[cause].Load()
	}
	c.tickDuration.addTo(&s.TickDuration)
	c.roundTrip.addTo(&s.RoundTrip)
	c.queueAge.addTo(&s.QueueAge)
}

// Stats returns the relay's figures.
func (s *Server) Stats() Stats {
	stats := Stats{
		Sessions: s.sessions.count(), Rooms: s.directory.count(), Buffered: int(s.buffered.Load()),
		Drops:  map[string]uint64{"kernel": s.listener.KernelDrops(), "send_error": s.listener.SendErrors()},
		Closes: map[codec.Reason]uint64{},
	}
	s.counters.addTo(&stats)
	for _, w := range s.workers {
		w.counters.addTo(&stats)
	}
	s.counters.mu.Lock()
	defer s.counters.mu.Unlock()
	maps.Copy(stats.Closes, s.counters.closes)
	return stats
}
