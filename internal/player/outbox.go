package player

import (
	"slices"
	"time"

	"github.com/tickrelay/tickrelay/codec"
)

const (
	// channelCredit is how much a channel may have beyond what the relay has taken from it. A message
	// that begins within it goes as a whole.
	channelCredit = 256 << 10
	runCost       = 16 << 10 // closes a run, so that credit is spent in small steps
	// maxUnreliable is about what the default upload rate sends before it would be stale.
	maxUnreliable = 256 << 10
)

type pendingRun struct {
	run     *codec.Run
	cost    int
	mode    codec.Mode
	channel uint8
	urgent  bool
}

// outbox holds what the application has sent until the next flush, or until the relay gives credit.
type outbox struct {
	runs        []pendingRun
	queued      int // cost of the reliable runs
	unreliable  int
	outstanding [256]int32
	total       int
	open        bool // in a room, and not about to leave it
	starved     bool // all that is left waits for credit
	credited    bool // credit came for something that waits
	writes
}

// flushPatience is how long queued data waits for the application's own flush.
const flushPatience = 50 * time.Millisecond

// Send queues a copy of the message.
func (p *Player) Send(m *codec.Message) error {
	if err := p.canSend(); err != nil {
		return err
	}
	if err := p.limits.Check(m); err != nil {
		return err
	}
	o, cost, queue := &p.outbox, m.Cost(), p.conn.Queue.Stats()
	if m.Mode.IsReliable() {
		if waiting := o.queued + queue.Reliable; waiting > 0 && waiting+cost > p.config.SendQueue {
			return errQueueFull
		}
		o.queued += cost
	} else if o.unreliable+queue.Unreliable > maxUnreliable {
		return errQueueFull
	} else {
		o.unreliable += len(m.Data) + 2
	}
	pending := o.runFor(m, cost)
	pending.run.AppendMessage(m)
	pending.cost += cost
	pending.urgent = pending.urgent || m.Urgent
	o.starved = false
	return nil
}

var (
	errQueueFull error = &codec.Error{Reason: codec.QueueFull, Detail: "the link or a receiver is slower than this sender"}
	errNotInRoom error = &codec.Error{Reason: codec.NotInRoom, Detail: "join a room first"}
)

// errClosed is what a call gets after the end. A bare "left" would seem to be about the room.
func (p *Player) errClosed() error {
	if p.err.Reason == codec.Left && p.err.Detail == "" {
		return codec.Left.With("the client is closed")
	}
	return p.err
}

func (p *Player) canSend() error {
	switch {
	case p.err != nil:
		return p.errClosed()
	case !p.outbox.open || p.closing():
		return errNotInRoom
	}
	return nil
}

func (o *outbox) runFor(m *codec.Message, cost int) *pendingRun {
	const reach = 16
	for i := len(o.runs) - 1; i >= max(0, len(o.runs)-reach); i-- {
		if last := &o.runs[i]; last.channel == m.Channel && last.mode == m.Mode {
			if last.cost+cost <= runCost {
				return last
			}
			break
		}
	}
	o.runs = append(o.runs, pendingRun{run: codec.NewRun(m.Mode.Kind(), m.Channel), mode: m.Mode, channel: m.Channel})
	return &o.runs[len(o.runs)-1]
}

func (o *outbox) empty() bool { return len(o.runs) == 0 && len(o.pending) == 0 }

func (p *Player) outboxReady() bool {
	return len(p.outbox.runs) > 0 && !p.outbox.starved || p.writesReady()
}

func (p *Player) releaseMessages(now time.Duration) {
	p.releaseWrites(now)
	o := &p.outbox
	if o.starved {
		return
	}
	var blocked [256]bool
	o.runs = slices.DeleteFunc(o.runs, func(r pendingRun) bool {
		if r.mode.IsReliable() {
			if blocked[r.channel] || o.outstanding[r.channel] >= channelCredit || o.total+r.cost > p.limits.Reassembly {
				blocked[r.channel] = true
				return false
			}
			o.outstanding[r.channel] += int32(r.cost)
			o.total, o.queued = o.total+r.cost, o.queued-r.cost
		}
		p.conn.Queue.Push(now, r.run.All(), r.mode.IsReliable())
		p.prompt = p.prompt || r.urgent
		r.run.Release()
		return true
	})
	o.unreliable, o.starved, o.credited = 0, true, false
}

func (o *outbox) receiveCredit(body []byte) error {
	for len(body) > 0 {
		channel, cost, rest, err := codec.ParseCredit(body)
		if err != nil {
			return err
		}
		cost = min(cost, int(o.outstanding[channel]))
		o.outstanding[channel] -= int32(cost)
		o.total, o.starved, o.credited, body = o.total-cost, false, len(o.runs) > 0, rest
	}
	return nil
}

func (o *outbox) reset() {
	for _, r := range o.runs {
		r.run.Release()
	}
	*o = outbox{}
}
