package websock

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// gatherSize is the most that goes into one system call.
	gatherSize = 64 << 10
	// maxReplies bounds the unwritten answers to a peer that pings and does not read. Beyond it, reading stops.
	maxReplies = 4 << 10

	sweepInterval = 250 * time.Millisecond
	sweepsPerPing = 4
)

var gatherBuffers = sync.Pool{New: func() any { return new([gatherSize]byte) }}

// output frames what a connection sends. Its lock also guards the link's socket.
type output struct {
	mu      sync.Mutex
	life    *lifetime
	backlog backlog
	replies atomic.Int64 // how much of the backlog the peer has drawn itself, roughly
	sealed  bool         // no further frame will be sent

	pingDue        bool // it waits for one sweep for a message to ride on
	pingUnanswered bool
	sweeps         uint
	stalled        time.Duration // how long the backlog has not moved, in whole sweeps

	receiver Receiver
	options  Options
}

func (o *output) begin(receiver Receiver, options Options) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.receiver, o.options = receiver, options
}

func (o *output) fragment(first, last bool, parts [][]byte) {
	head := byte(opContinuation)
	if first {
		head = byte(opBinary)
	}
	if last {
		head |= finalBit
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.frame(head, parts...)
}

// frame copies the parts together, which costs less than a second system call or a second TLS record.
func (o *output) frame(head byte, parts ...[]byte) {
	if o.sealed {
		return
	}
	length := 0
	for _, part := range parts {
		length += len(part)
	}
	buffer := gatherBuffers.Get().(*[gatherSize]byte)
	defer gatherBuffers.Put(buffer)
	gathered := buffer[:0]
	if o.pingDue && head != whole(opClose) {
		o.notePing()
		gathered = appendHeader(gathered, whole(opPing), 0)
	}
	filled := len(appendHeader(gathered, head, length))
	for _, part := range parts {
		for len(part) > 0 {
			if filled == gatherSize {
				o.life.link.send(buffer[:])
				filled = 0
			}
			copied := copy(buffer[filled:], part)
			filled += copied
			part = part[copied:]
		}
	}
	o.life.link.send(buffer[:filled])
}

// reply sends frames that the peer has drawn.
func (o *output) reply(frames []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	defer o.countReplies(o.backlog.size.Load())
	if !o.sealed {
		o.life.link.send(frames)
	}
}

// countReplies takes what the backlog has grown by as drawn by the peer.
func (o *output) countReplies(sizeBefore int64) {
	if growth := o.backlog.size.Load() - sizeBefore; growth > 0 {
		o.replies.Add(growth)
	}
}

func (o *output) owesReplies() bool { return o.replies.Load() > maxReplies }

func (o *output) notePing() {
	o.pingDue = false
	o.pingUnanswered = true
}

func (o *output) notePong() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.pingUnanswered = false
}

func (o *output) close(payload []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.frame(whole(opClose), payload)
	o.sealLocked()
}

func (o *output) seal() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.sealLocked()
}

func (o *output) sealLocked() {
	o.sealed = true
	o.life.endSoon()
}

// advance is for a link whose socket has taken the front of the backlog.
func (o *output) advance(size int) {
	owed := o.owesReplies()
	o.backlog.discard(size)
	o.replies.Store(max(0, o.replies.Load()-int64(size)))
	o.stalled = 0
	if owed || o.sealed {
		o.life.signal()
	}
}

// fail is for a link whose socket will take nothing more. Reading goes on, since the peer's last
// messages and its close frame may still wait there.
func (o *output) fail() {
	o.backlog.clear()
	o.replies.Store(0)
	o.sealLocked()
	o.life.signal()
}

// tellDrained takes the lock itself, to call the receiver without it.
func (o *output) tellDrained() {
	o.mu.Lock()
	receiver := o.receiver
	o.mu.Unlock()
	if receiver != nil {
		receiver.Drained()
	}
}

// sweep does the periodic duties, at each sweepInterval.
func (o *output) sweep() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.options.Pings {
		o.sweepPing()
	}
	if o.options.WritePatience == 0 || o.backlog.isEmpty() {
		return
	}
	if o.stalled >= o.options.WritePatience {
		o.life.abort()
	}
	o.stalled += sweepInterval
}

func (o *output) sweepPing() {
	o.sweeps++
	if o.pingDue {
		o.notePing()
		o.frame(whole(opPing))
	}
	const lastOfRound = sweepsPerPing - 1
	o.pingDue = o.sweeps%sweepsPerPing == lastOfRound && !o.pingUnanswered
}
