package framing

import (
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/snapshot"
	"github.com/tickrelay/tickrelay/relay/internal/meter"
)

// Save adds the session's frames and the messages that it has taken to a room's snapshot, and changes
// nothing. The room saves the queue.
func (in *Intake) Save(w *snapshot.Writer) {
	l, wire := in.link, in.wire
	into := &snapshot.Frames{
		Units: l.units, Unanswered: l.unanswered, Order: in.order, Closing: in.closeBy != 0,
		Known: l.sieve.known, Latest: l.sieve.latest, Synced: l.sieve.synced, Behind: l.sieve.behind,
	}
	w.Stream().Frames = into
	for _, lane := range in.lanes.all {
		for i := range lane.messages {
			message := &lane.messages[i]
			into.Queued = append(into.Queued, snapshot.Message{Ordered: message.mode == codec.Ordered, Body: message.body})
		}
	}

	wire.mu.Lock()
	defer wire.mu.Unlock()
	window := &wire.outlet.window
	into.Acknowledged, into.Taken = window.acknowledged(), wire.outlet.status.taken
	pieces := window.pieces
	for _, f := range window.frames {
		var saved snapshot.Frame
		for _, p := range pieces[:f.pieces] {
			saved.Pieces = append(saved.Pieces, snapshot.Piece{Span: w.Span(p.span), Reliable: p.reliable})
		}
		into.Sent, pieces = append(into.Sent, saved), pieces[f.pieces:]
	}
}

// Restore gives a new session, which will never have a socket, what Save saved.
func (in *Intake) Restore(now time.Duration, from *snapshot.Reader, stream *snapshot.Stream) {
	l, wire, saved := in.link, in.wire, stream.Frames
	l.units, l.unanswered, in.order = saved.Units, saved.Unanswered, saved.Order
	l.sieve = sieve{known: saved.Known, latest: saved.Latest, synced: saved.Synced, behind: saved.Behind}
	if saved.Closing {
		in.closeBy = now + closeLinger
	}
	for i := range saved.Queued {
		body := saved.Queued[i].Body
		message, _ := saved.Queued[i].Decode()
		in.hold(&queued{action: sending, body: body, mode: message.Mode, size: message.Cost(), cost: commandCost + len(body)})
	}

	wire.mu.Lock()
	defer wire.mu.Unlock()
	wire.limits.Store(new(stream.Limits))
	o := &wire.outlet
	o.window.lastSeq, o.status.taken = saved.Acknowledged, saved.Taken
	for _, f := range saved.Sent {
		pieces, size := make([]piece, len(f.Pieces)), 0
		for i, p := range f.Pieces {
			pieces[i] = piece{from.Span(p.Span).Retain(), p.Reliable}
			size += pieces[i].span.Size()
		}
		o.add(now, size, pieces, len(pieces) == 1 && isLarge(pieces[0].span, pieces[0].reliable))
	}
	o.window.restart(now)
	l.rate = o.window.rate()
}

// Unattended is the [Keeper] of a restored session. It has no place among the connections, and only charges the meter.
type Unattended struct{ Meter *meter.Meter }

// Charge implements [Keeper].
func (u Unattended) Charge(bytes int) { u.Meter.Charge(bytes) }

// Release implements [Keeper].
func (u Unattended) Release(bytes int) { u.Meter.Release(bytes) }

// Advance implements [Keeper].
func (Unattended) Advance(int) {}

// IsShortOfMemory implements [Keeper].
func (Unattended) IsShortOfMemory() bool { return false }

// Linger implements [Keeper].
func (Unattended) Linger() {}

// Ended implements [Keeper].
func (Unattended) Ended() {}
