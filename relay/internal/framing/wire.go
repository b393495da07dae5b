package framing

import (
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/session"
)

var (
	// ErrGone refuses a resume of a session that has ended.
	ErrGone = codec.Reset.With("the relay knows no session with this secret; its seat may have timed out")
	// ErrCut ends a connection that has failed, and whose session may be resumed.
	ErrCut = codec.TryAgain.With("the connection failed")

	errMoved = codec.Reset.With("the session has moved to another connection")
)

// Wire is the part of a session that its connections share with its worker. It has one socket at a time, and
// outlives each. When the session closes, it lingers until the client has the last frame. It is safe for
// concurrent use.
type Wire struct {
	config *Config
	keeper Keeper
	worker Worker
	limits atomic.Pointer[codec.Limits] // the relay's, or more if an earlier relay allowed that

	mu            sync.Mutex
	outlet        outlet
	inbox         inbox
	room          Room
	heard         time.Duration // on earlier sockets
	dropped       uint64
	bytesReceived uint64
	carriedSeq    int64   // the last frame that a client which carries on has
	woken         urgency // since the intake last looked
	blocked       bool    // the queue waits for the window or the socket

	reason     *codec.Error // nil while the session is open
	admitted   bool         // the client has been told so, and so may come back
	lasting    bool         // closing a socket does not end it
	forsaken   bool         // nobody will resume it
	toldClosed bool         // a frame has the last event
	ended      bool
}

// urgency is how soon the worker must look at a session.
type urgency uint8

const (
	notAtAll urgency = iota
	byTheTick
	promptly
)

// NewWire returns a wire that has no socket yet.
func NewWire(config *Config, keeper Keeper, worker Worker) *Wire {
	w := &Wire{config: config, keeper: keeper, worker: worker, outlet: outlet{config: config}}
	w.limits.Store(&config.Limits)
	return w
}

// MaxMessage returns the size of the largest message that the client may send.
func (w *Wire) MaxMessage() int { return w.limits.Load().Reliable + MaxEnvelope }

// SeatTimeout returns how long a client has to come back.
func (w *Wire) SeatTimeout() time.Duration {
	return time.Duration(w.config.Limits.TimeoutMillis) * time.Millisecond
}

// Attach moves the session to a socket, whose client has the frames up to seq, and gives it a new secret.
// The commands that were not taken are dropped, since the client sends them again.
func (w *Wire) Attach(now time.Duration, socket Socket, remote netip.AddrPort, seq int64, secret []byte) *codec.Error {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.ended && w.outlet.bytesSent == 0:
		return w.reason // it was closed before its first socket came
	case w.ended:
		return ErrGone
	}
	if refusal := w.outlet.window.checkSeq(seq); refusal != nil {
		return refusal
	}
	w.outlet.end(errMoved, false)
	w.dropCommands()
	w.forsaken = false
	w.outlet.attach(now, socket, seq, secret)
	if w.reason == nil {
		w.worker.Moved(remote)
		w.wake(now, promptly)
	}
	w.endIfDone()
	return nil
}

// Detach follows the end of a socket. A client that closed it on purpose leaves, after what it has sent.
func (w *Wire) Detach(now time.Duration, socket Socket, onPurpose bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if socket != w.outlet.socket {
		return
	}
	w.heard = now - socket.Silence()
	w.outlet.end(ErrCut, false)
	if onPurpose {
		w.forsake(now)
	}
	w.endIfDone()
}

// LeaveUnlessResumed takes the end of a socket, at that time, for one on purpose after all.
func (w *Wire) LeaveUnlessResumed(now, detachedAt time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.outlet.socket == nil && w.heard <= detachedAt {
		w.forsake(now)
		w.endIfDone()
	}
}

func (w *Wire) forsake(now time.Duration) {
	if w.lasting || w.forsaken {
		return
	}
	if w.forsaken = true; w.reason == nil {
		w.inbox.push(queued{action: closing})
		w.wake(now, promptly)
	}
}

// Drained follows when the socket has sent all that it was given.
func (w *Wire) Drained(now time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.outlet.catchUp(now)
	w.wakeIfUnblocked(now)
}

// Reassure is for a client whose pings are stuck behind a message that is slow to arrive, or is not being read:
// without a frame each second it would take the connection for dead.
func (w *Wire) Reassure(now time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if o := &w.outlet; o.isReady() && now >= o.reportedAt+time.Second {
		o.write(now, 0, nil, 0)
	}
}

func (w *Wire) setRoom(room Room) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.room = room
	w.inbox.stay++
}

// OutliveSockets is for a client that says so when it leaves. A page that is reloaded closes its socket too.
func (w *Wire) OutliveSockets() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lasting = true
}

// SendInParts is for a client that has that feature.
func (w *Wire) SendInParts() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.outlet.inParts = true
}

// UnacknowledgedSince returns when the oldest frame was sent that the client has not acknowledged.
func (w *Wire) UnacknowledgedSince() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	if frames := w.outlet.window.frames; len(frames) > 0 {
		return frames[0].at
	}
	return session.Never
}

// Admit says that the relay has accepted the client.
func (w *Wire) Admit() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.admitted = true
}

// Close tells the client why its session has ended, behind the events that it has been given.
func (w *Wire) Close(now time.Duration, reason *codec.Error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.close(now, reason)
}

// Shutdown is Close from outside the worker, for a client that can no longer come back.
func (w *Wire) Shutdown(now time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.wake(now, promptly)
	w.forsaken = true
	w.close(now, &codec.Error{Reason: codec.Shutdown})
	w.endIfDone()
}

func (w *Wire) close(now time.Duration, reason *codec.Error) {
	if w.reason != nil {
		return
	}
	w.reason = reason
	w.dropCommands()
	freesMemory := reason.Reason == codec.TooSlow || reason.Reason == codec.OutOfMemory
	if reason.Reason == codec.Timeout || freesMemory && w.outlet.fragments > 0 {
		w.end(reason)
		return
	}
	if freesMemory {
		w.outlet.window.dropPieces()
	}
	if !w.toldClosed {
		w.toldClosed = true
		w.outlet.sendControl(now, closedEvent(reason))
	}
	w.endIfDone()
	if !w.ended {
		w.keeper.Linger()
	}
}

// Expel ends the session at once, and tells the client ahead of any events that wait. A session that has
// closed already keeps its reason.
func (w *Wire) Expel(now time.Duration, reason *codec.Error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.expel(now, reason)
}

// Refuse is Expel for a socket's client that broke the rules. It reports false if the session has left that socket.
func (w *Wire) Refuse(now time.Duration, socket Socket, reason *codec.Error) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if socket != w.outlet.socket {
		return false
	}
	w.expel(now, reason)
	return true
}

func (w *Wire) expel(now time.Duration, reason *codec.Error) {
	if w.reason == nil {
		w.wake(now, promptly)
		w.reason = reason
	}
	w.end(w.reason)
}

// endIfDone ends a closed session's wire when its client has everything, or will not ask for it.
func (w *Wire) endIfDone() {
	o := &w.outlet
	unheeded := o.socket == nil && (w.forsaken || !w.admitted)
	if w.reason != nil && (unheeded || len(o.window.frames) == 0) {
		w.end(w.reason)
	}
}

func (w *Wire) end(reason *codec.Error) {
	if w.ended {
		return
	}
	w.ended = true
	o := &w.outlet
	hasLastEvent := w.toldClosed && o.written == o.window.lastSeq
	o.end(reason, !hasLastEvent)
	o.release()
	w.dropCommands()
	w.keeper.Ended()
}

func (w *Wire) dropCommands() { w.release(w.inbox.clear()) }

func (w *Wire) release(charged int) {
	if charged > 0 {
		w.keeper.Release(charged)
	}
}

func (w *Wire) wake(now time.Duration, need urgency) {
	if need > w.woken && w.reason == nil {
		w.woken = need
		w.worker.Wake(now, need == promptly)
	}
}

func (w *Wire) wakeIfUnblocked(now time.Duration) {
	if w.blocked && w.free(now) > 0 {
		w.blocked = false
		w.wake(now, promptly)
	}
}

// MeasureIfQuiet sends an empty frame for the client to acknowledge, unless traffic keeps the round trip current.
func (w *Wire) MeasureIfQuiet(now time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if o := &w.outlet; o.isReady() && len(o.window.frames) == 0 && now-o.progressed >= session.QuietAfter {
		o.send(now, &frame{})
	}
}

// Stats describes a session's connection.
type Stats struct {
	RTT, Jitter              time.Duration
	Heard                    time.Duration // when the client last sent anything, a pong included
	BytesSent, BytesReceived uint64
	Held                     int // commands that are not taken, and frames that are not acknowledged
}

// Stats returns the figures so far.
func (w *Wire) Stats(now time.Duration) Stats {
	w.mu.Lock()
	defer w.mu.Unlock()
	o := &w.outlet
	stats := Stats{
		RTT: o.window.roundTrip, Jitter: o.window.jitter, Heard: w.heard,
		BytesSent: o.bytesSent, BytesReceived: w.bytesReceived, Held: w.inbox.cost + o.window.bytes,
	}
	if o.socket != nil {
		stats.Heard = now - o.socket.Silence()
	}
	return stats
}
