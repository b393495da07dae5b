package framing

import (
	"time"

	"github.com/tickrelay/tickrelay/codec"
)

var errCarriedOn = codec.Replaced.With("the client has carried on in another session")

// TakeOver has a session that asked to carry on go on with the frames and messages of the one in its seat, which
// ends. The client is told so by the event, and then sent what it lacks. A refusal changes nothing.
func (in *Intake) TakeOver(now time.Duration, former *Intake, event *codec.Control) (refusal *codec.Error) {
	if refusal = in.wire.takeOver(now, former.wire, event); refusal != nil {
		return refusal
	}
	in.order, in.quota = former.order, former.quota
	for !former.lanes.isEmpty() {
		message := former.lanes.pop()
		former.wire.release(message.charge())
		message.charged = false
		in.hold(&message)
	}
	l, from := in.link, former.link
	queuePlumbing.TakeOver(l.queue, from.queue)
	l.units, l.unanswered, l.sieve, l.rate, l.dropped = from.units, from.unanswered, from.sieve, from.rate, from.dropped
	return nil
}

// takeOver holds both locks, which nothing else does. The one worker that runs both sessions calls it.
func (w *Wire) takeOver(now time.Duration, former *Wire, event *codec.Control) (refusal *codec.Error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	former.mu.Lock()
	defer former.mu.Unlock()
	o, from := &w.outlet, &former.outlet
	switch {
	case former.reason != nil:
		return codec.SeatNotFound.With("the seat's session has closed")
	case w.reason != nil || o.socket == nil:
		return ErrCut
	}
	if refusal = from.window.checkSeq(w.carriedSeq); refusal != nil {
		return refusal
	}
	o.release()
	w.dropCommands()
	o.window, from.window = from.window, window{}
	o.charge, from.charge = from.charge, o.charge
	o.status.taken = from.status.taken
	w.limits.Store(former.limits.Load())
	w.admitted = true
	former.reason = errCarriedOn
	former.end(errCarriedOn)

	o.rewind(now, w.carriedSeq)
	o.write(now, 0, mustMarshal(event), 1)
	o.catchUp(now)
	return nil
}

// SendOn ends the session with the event "moved", ahead of the frames that wait: those are in the room's snapshot.
// In the middle of a large message no event can follow, so that is finished first.
func (w *Wire) SendOn(now time.Duration, moved *codec.Control) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.ended {
		return
	}
	w.reason, w.toldClosed = &codec.Error{Reason: codec.Moved}, true
	if o := &w.outlet; o.socket != nil {
		for o.fragments > 0 {
			_, pieces := o.window.frame(o.written + 1)
			o.writeFragment(now, o.written+1, pieces[0].span)
		}
		o.write(now, 0, mustMarshal(moved), 1)
		o.end(w.reason, false)
	}
	w.end(w.reason)
}
