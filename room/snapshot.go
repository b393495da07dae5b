package room

import (
	"slices"
	"time"

	"github.com/tickrelay/tickrelay/codec"
)

const (
	// runTarget closes a run, so that a lagging member pins little more than it needs.
	runTarget = 24 << 10
	// largeMessage is where a reliable message would begin to hold up its channel's other senders.
	largeMessage = 4 << 10
	// mergeReach bounds the search for a run to add to.
	mergeReach = 64
)

// snapshot is a tick's output: runs, each encoded once, and who gets them.
type snapshot struct {
	tick     uint64
	batches  []batch
	segments []segment
	listed   []codec.MemberID

	admitted, headroom int // reliable bytes
	measured           bool
}

// batchKey is what entries must have in common to share a run.
type batchKey struct {
	only     codec.MemberID // with the audience Host, which here stands for any one recipient
	group    codec.Group
	kind     codec.Kind
	audience codec.Audience
	channel  uint8
	reliable bool
}

type batch struct {
	batchKey
	run                 *codec.Run
	private             *Member // the sender, if its messages must stay apart from the others'
	lastSegment         int32   // index + 1
	listedAt, listedEnd int32
	large, closed       bool
}

// segment is one sender's range of a run.
type segment struct {
	sender   *Member
	previous int32
	from, to uint16
}

func (r *Room) countRecipients(sender *Member, to *codec.Target) int {
	switch to.Audience {
	case codec.Host:
		return 1
	case codec.Listed:
		return min(len(to.Members), len(r.members))
	case codec.InGroup:
		return len(r.subscribers(to.Group))
	case codec.Everyone:
		return len(r.members)
	}
	return len(r.members) - int(min(sender.id, 1))
}

func (r *Room) addressed(m, sender *Member, to *codec.Target) bool {
	switch to.Audience {
	case codec.Everyone:
		return true
	case codec.Host:
		return m.id == r.host
	case codec.Listed:
		return slices.Contains(to.Members, m.id)
	case codec.InGroup:
		return m != sender && m.subscribed(to.Group)
	case codec.AllExcept:
		return m != sender && !slices.Contains(to.Members, m.id)
	}
	return m != sender
}

func (r *Room) route(m *Member, message *codec.Message) {
	r.counts.Messages++
	if filter := r.config.OnMessage; filter != nil && !m.isRelay() {
		if !filter(m, message) || r.config.Limits.Check(message) != nil {
			r.counts.Filtered++
			return
		}
	}
	to := &message.To
	key := batchKey{kind: message.Mode.Kind(), channel: message.Channel, reliable: message.Mode.IsReliable(), audience: to.Audience}
	var listed []codec.MemberID
	switch {
	case to.Audience == codec.Others:
		key.audience = codec.InGroup
	case to.Audience == codec.InGroup:
		key.group = to.Group
	case to.Audience == codec.Host:
		key.only = r.host
	case to.Audience == codec.Listed && len(to.Members) == 1:
		key.audience, key.only = codec.Host, to.Members[0]
	case to.Audience != codec.Everyone:
		listed = to.Members
	}
	alone := key.audience == codec.Listed || key.audience == codec.AllExcept
	large, private := key.reliable && len(message.Data) > largeMessage, (*Member)(nil)
	if key.reliable {
		if c := m.channel(message.Channel); large || c.private && r.stillPrivate(m, c) {
			c.private, private = true, m
		}
	}
	b := r.batchFor(m, key, private, alone || large)
	if b.large = large; alone {
		w := r.work
		b.listedAt = int32(len(w.listed))
		w.listed = append(w.listed, listed...)
		b.listedEnd = int32(len(w.listed))
		slices.Sort(w.listed[b.listedAt:])
	}
	b.run.AppendDelivery(m.id, message.Data)
}

// stillPrivate reports whether a large message of the sender's on the channel may be under way.
func (r *Room) stillPrivate(sender *Member, c *channel) bool {
	c.private = slices.ContainsFunc(r.members, func(m *Member) bool { return m.queue != nil && m.queue.HasPrivate(sender.id, c.id) }) ||
		slices.ContainsFunc(r.work.batches, func(b batch) bool { return b.private == sender && b.channel == c.id })
	return c.private
}

// batchFor returns the batch that the sender's next entry goes in, and counts that entry in.
func (r *Room) batchFor(sender *Member, key batchKey, private *Member, alone bool) *batch {
	w := r.workspace()
	i := max(0, len(w.batches)-mergeReach)
	if key.kind != codec.KindState {
		i = max(i, sender.lastBatch)
	}
	for ; i < len(w.batches); i++ {
		if b := &w.batches[i]; !alone && !b.closed && b.batchKey == key && b.private == private && b.run.Size() < runTarget {
			break
		}
	}
	if i == len(w.batches) {
		w.batches = append(w.batches, batch{batchKey: key, run: codec.NewTickRun(key.kind, key.channel, w.tick), private: private, closed: alone})
	}
	b := &w.batches[i]
	if key.kind != codec.KindState {
		sender.lastBatch = i
	}
	if b.lastSegment == 0 || w.segments[b.lastSegment-1].sender != sender {
		w.segments = append(w.segments, segment{sender: sender, previous: b.lastSegment, from: uint16(b.run.Len())})
		b.lastSegment = int32(len(w.segments))
	}
	w.segments[b.lastSegment-1].to = uint16(b.run.Len() + 1)
	return b
}

// fanOut hands each run to its recipients' queues. Its cost is per run and member, not per message.
func (r *Room) fanOut(now time.Duration) {
	w := r.workspace()
	for i := range w.batches {
		b := &w.batches[i]
		b.run.Meter(r.config.Limits.Buffered)
		r.fanOutBatch(now, b)
		b.run.Release()
	}
	for i := range w.segments {
		w.segments[i].sender.lastBatch = 0
	}
	clear(w.batches)
	clear(w.segments)
	w.snapshot = snapshot{batches: w.batches[:0], segments: w.segments[:0], listed: w.listed[:0]}
	w.parsed.Data, w.routed = nil, codec.Message{}
	workspaces.Put(w)
	r.work = nil
}

func (r *Room) fanOutBatch(now time.Duration, b *batch) {
	w := r.work
	listed := w.listed[b.listedAt:b.listedEnd]
	switch b.audience {
	case codec.Host:
		r.deliver(now, r.Member(b.only), b)
	case codec.Listed:
		for _, id := range slices.Compact(listed) {
			r.deliver(now, r.Member(id), b)
		}
	case codec.Everyone:
		for _, m := range r.members {
			r.deliver(now, m, b)
		}
	default:
		for at := b.lastSegment; at != 0; at = w.segments[at-1].previous {
			s := &w.segments[at-1]
			s.sender.skipFrom, s.sender.skipTo = s.from, s.to
		}
		for _, m := range r.subscribers(b.group) {
			if _, excluded := slices.BinarySearch(listed, m.id); !excluded {
				r.deliver(now, m, b)
			}
		}
		for at := b.lastSegment; at != 0; at = w.segments[at-1].previous {
			sender := w.segments[at-1].sender
			sender.skipFrom, sender.skipTo = 0, 0
		}
	}
}

// largePace returns the bytes a second at which each recipient gets a large message. It is at least twice
// what the sender's quota sustains, so that no backlog grows from it.
func (r *Room) largePace(b *batch) float64 {
	const (
		together = 32 << 20  // about a quarter of a gigabit link
		each     = 256 << 10 // 1 MiB is out before a backlog counts as old
	)
	recipients := 1
	switch b.audience {
	case codec.Host:
	case codec.Listed:
		recipients = int(b.listedEnd - b.listedAt)
	default:
		recipients = len(r.subscribers(b.group))
	}
	return max(max(2*r.config.Limits.FanOut.PerSecond, together)/float64(max(recipients, 1)), each)
}

func (r *Room) deliver(now time.Duration, m *Member, b *batch) {
	if m == nil || m.queue == nil {
		return
	}
	span := b.run.Without(int(m.skipFrom), int(m.skipTo))
	r.counts.Deliveries += uint64(span.Len())
	switch {
	case span.Len() == 0:
	case b.kind == codec.KindState:
		m.queue.PushState(span)
	case b.large:
		m.queue.PushPrivate(now, span, b.private.id, r.largePace(b))
	case b.private != nil:
		m.queue.PushPrivate(now, span, b.private.id, 0)
	default:
		m.queue.Push(now, span, b.reliable)
	}
}
