package framing

import (
	"time"

	"github.com/tickrelay/tickrelay/backpressure"
	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/session"
)

const (
	// reliableStep is what a lane sends in one turn.
	reliableStep = 4 << 10
	// largeMessage is where a message is written straight from its run, so that no client has a copy.
	largeMessage = 16 << 10
	// blockedInterval is for when only the client can help, but stale data must still go.
	blockedInterval = 250 * time.Millisecond
	// slowestTTL is two ticks of the slowest room, for which an unreliable message may wait in any case.
	slowestTTL = 2 * time.Second
)

// Link makes frames of what a member's queue holds. It is a [backpressure.Link], and belongs to the worker.
//
// What it takes counts as delivered at once: the wire repeats it if the connection is cut, in the same order.
type Link struct {
	wire       *Wire
	queue      *backpressure.Queue
	table      backpressure.Table // nil outside a room
	self       codec.MemberID
	sieve      sieve
	units      uint64
	rate       int
	unanswered int    // requests that the intake has taken, and whose replies have not been sent
	dropped    uint64 // unreliable messages, besides those that the queue counts
	redirected bool
	compact    bool
	active     bool // something was sent since the last Trim

	// These are set during a flush.
	transcoder *Transcoder
	moment     Moment
	allowance  allowance
	large      codec.Span // a message that follows the frame, in one of its own
	hasLarge   bool
}

// Moment is what a flush must know of the session's surroundings.
type Moment struct {
	Now     time.Duration
	Queued  int  // bytes that the relay has taken from the client, and the room has not routed
	MidTick bool // the room has not finished its tick
}

// Init has the queue feed the link, and the link the wire.
func (l *Link) Init(wire *Wire, queue *backpressure.Queue) {
	l.wire, l.queue = wire, queue
	queue.Init(l, l.ttl())
}

// CompactState is for a client that has the feature of deltas.
func (l *Link) CompactState() {
	l.compact = true
	l.wire.mu.Lock()
	defer l.wire.mu.Unlock()
	l.wire.outlet.compact = true
}

// Follow is called by the queue when it joins a room.
func (l *Link) Follow(table backpressure.Table) { l.table = table }

// SetRoom follows each join and leave that is answered, and a leave that the client did not ask for.
// Messages and state that arrived earlier were not meant for this stay.
func (l *Link) SetRoom(room Room) {
	l.self = room.Self
	if room.Self == 0 {
		l.table = nil
	}
	l.wire.setRoom(room)
}

func (l *Link) ttl() time.Duration {
	return time.Duration(l.wire.config.Limits.UnreliableTTLMillis) * time.Millisecond
}

// Flush writes what the window allows, which for a client that keeps up is all, in one frame. It returns
// the bytes that it took from the queue, and when to come back unless the wire wakes the worker first.
func (l *Link) Flush(t *Transcoder, moment Moment) (sent int, due time.Duration) {
	l.transcoder, l.moment = t, moment
	for frames := 1; ; frames++ {
		size, outcome := l.flushFrame()
		sent += size
		switch {
		case !outcome.leftOver:
			return sent, outcome.reportDue
		case outcome.blocked:
			return sent, min(outcome.reportDue, moment.Now+blockedInterval)
		case size == 0 || frames == framesPerWindow:
			return sent, moment.Now + pacingInterval
		}
	}
}

func (l *Link) flushFrame() (size int, _ flushOutcome) {
	now, f := l.moment.Now, &l.transcoder.frame
	stats := l.queue.Stats()
	l.sieve.noteQueue(&stats)
	l.allowance, l.rate = l.wire.beginFlush(now, &stats)
	l.queue.Flush(now)

	stats = l.queue.Stats()
	l.sieve.endFlush(now, max(l.ttl(), slowestTTL), &stats)
	if !l.moment.MidTick {
		l.sieve.advance()
	}
	result := flushResult{
		frame: f, queued: l.moment.Queued, dropped: l.dropped + stats.Stale, leftOver: !l.queue.Empty(), redirected: l.redirected,
	}
	size = len(f.events)
	if l.hasLarge {
		result.large = &l.large
		size += l.large.Size()
	}
	outcome := l.wire.endFlush(now, &result)
	f.reset()
	l.large, l.hasLarge = codec.Span{}, false
	l.active = l.active || size > 0
	return size, outcome
}

// Trim gives back the memory of bursts that are over, and all if nothing has moved since the last call.
func (l *Link) Trim() {
	l.queue.Trim(!l.active)
	l.wire.trim(!l.active)
	l.active = false
}

// Budget implements [backpressure.Link].
func (l *Link) Budget(control bool) int {
	if l.hasLarge {
		return 0
	}
	budget := l.allowance.data
	if control {
		budget = l.allowance.control
	}
	return budget - len(l.transcoder.frame.events)
}

// Send implements [backpressure.Link].
func (l *Link) Send(f *backpressure.Frame) (unit uint64, ok bool) {
	kind, count := f.Span.Kind(), f.Span.Len()
	if f.Reliable {
		count = max(1, f.Span.Fit(min(l.Budget(false), reliableStep)))
		l.units++
		unit = l.units
	}
	var span codec.Span
	span, f.Span = f.Span.Split(count)
	switch {
	case l.redirected: // that is the last event
	case kind == codec.KindCredit: // the intake asks the room itself
	case kind == codec.KindControl:
		l.sendControl(span)
	case kind == codec.KindState:
		l.sendState(span, f.Reliable)
	case isLarge(span, f.Reliable):
		l.large, l.hasLarge = span.Retain(), true
	default:
		l.dropped += uint64(l.sendSifted(span, f.Reliable))
	}
	return unit, true
}

func isLarge(span codec.Span, reliable bool) bool {
	isMessage := span.Kind() == codec.KindMessages || span.Kind() == codec.KindInOrder
	return reliable && isMessage && span.Len() == 1 && span.Size() > largeMessage
}

func (l *Link) sendControl(span codec.Span) {
	message := l.transcoder.of(span, true)
	l.put(message, span, true)
	switch message.op {
	case codec.OpReply:
		l.unanswered--
	case codec.OpJoined:
		l.sieve = sieve{superseded: l.sieve.superseded}
	case codec.OpSynced:
		l.sieve.synced = true
		l.advanceSieve()
	case codec.OpMemberLeft:
		l.sieve.departed = append(l.sieve.departed, departure{message.leaver, l.moment.Now})
	case codec.OpRedirect:
		l.redirected = true
	}
}

func (l *Link) sendState(span codec.Span, reliable bool) {
	if reliable && l.sieve.synced {
		l.sendParting(span)
		return
	}
	l.sieve.noteState(span.Tick())
	l.sendSifted(span, reliable)
	if reliable {
		return
	}
	if receipts := queuePlumbing.Receipts(l.queue, span); receipts != nil {
		receipts.Sent(span)
	}
	l.queue.Settle(span, false)
}

// sendParting takes a leaver's last values, or their removals.
func (l *Link) sendParting(span codec.Span) {
	l.advanceSieve() // this flush may have brought the same values
	if l.table == nil || l.table.Tick() == span.Tick() {
		l.sendSifted(span, true)
		return
	}
	run := l.transcoder.of(span, true)
	l.putExcept(run, span, true, func(e *event, id codec.StateID) bool { return l.sieve.catches(e, true) || l.isOvertaken(e, id) })
}

// isOvertaken reports whether an event of a parting that has waited would undo a new entry of the same name,
// which its origin may create once the leaver is gone.
func (l *Link) isOvertaken(e *event, id codec.StateID) bool {
	now := &l.transcoder.scratch
	l.table.Read(id, now)
	now.Data = nil
	if isValue := e.written != notAValue; isValue {
		return !now.Removed || now.Hidden
	}
	isOwnCreation := now.Owner == l.self && id.Origin == l.self // of which no value will take the old one's place
	return !now.Removed && !isOwnCreation
}

func (l *Link) advanceSieve() {
	stats := l.queue.Stats()
	l.sieve.noteQueue(&stats)
	if !l.moment.MidTick {
		l.sieve.advance()
	}
}

// sendSifted returns how many of the span's entries the sieve caught.
func (l *Link) sendSifted(span codec.Span, reliable bool) (caught int) {
	run := l.transcoder.of(span, reliable)
	if !l.sieve.mayCatch(run, reliable) {
		l.put(run, span, reliable)
		return 0
	}
	return l.putExcept(run, span, reliable, func(e *event, _ codec.StateID) bool { return l.sieve.catches(e, reliable) })
}

// putExcept returns how many entries it left out.
func (l *Link) putExcept(run *transcript, span codec.Span, reliable bool, unwanted func(*event, codec.StateID) bool) (caught int) {
	for span.Len() > 0 {
		passing := 0
		for passing < span.Len() && !unwanted(l.transcoder.eventAt(run, span, passing), span.StateID(passing)) {
			passing++
		}
		var passed codec.Span
		passed, span = span.Split(passing)
		if passing > 0 {
			l.put(run, passed, reliable)
		}
		if span.Len() > 0 {
			_, span = span.Split(1)
			caught++
		}
	}
	return caught
}

func (l *Link) put(run *transcript, span codec.Span, reliable bool) {
	f := &l.transcoder.frame
	if l.compact && span.Kind() == codec.KindState {
		f.addCompact(span, queuePlumbing.Receipts(l.queue, span))
	} else {
		f.add(l.transcoder, run, span)
	}
	if reliable || span.Kind() == codec.KindState {
		f.keep(span, reliable)
	}
}

// Units implements [backpressure.Link].
func (l *Link) Units() (sent, acknowledged uint64) { return l.units, l.units }

// Unacknowledged implements [backpressure.Link]. The window bounds what the wire holds, so that is no backlog.
func (l *Link) Unacknowledged() (bytes int, oldest time.Duration) { return 0, session.Never }

// Rate implements [backpressure.Link].
func (l *Link) Rate() int { return l.rate }

// Taking implements [backpressure.Link].
func (l *Link) Taking(now time.Duration) bool { return l.wire.isTaking(now) }
