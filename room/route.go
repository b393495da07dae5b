package room

import (
	"cmp"
	"slices"

	"github.com/tickrelay/tickrelay/codec"
)

const (
	// largeMessage is where a reliable message would begin to hold up its channel's other senders.
	largeMessage = 4 << 10
	// maxMergedExceptions is how many members a message may leave out and still share a run with others.
	// Each exception cuts that member's copy of the run in two.
	maxMergedExceptions = 8
)

// route puts a message in the snapshot, unless the hook drops it.
func (r *Room) route(from *Member, message *codec.Message) {
	r.counts.Messages++
	if !r.passesHook(from, message) {
		r.counts.Filtered++
		return
	}
	s, to := r.snapshot, &message.To
	key := r.batchKeyOf(message)
	large := key.reliable && len(message.Data) > largeMessage
	if key.reliable && r.goesPrivately(from, key.channel, large) {
		key.private = from
	}
	var b *batch
	if large || key.recipients == toListed || len(to.Members) > maxMergedExceptions {
		b = s.openBatch(key)
		b.closed, b.large = true, large
	} else {
		b = s.messageBatch(key)
	}
	if key.recipients == toListed {
		r.listRecipients(b, to.Members)
	}
	if key.recipients == toGroup && to.Audience != codec.Everyone {
		r.spareSenderAndExceptions(b, from, to.Members)
	}
	r.countNewBatch(b)
	b.run.AppendDelivery(from.id, message.Data)
}

func (r *Room) passesHook(from *Member, message *codec.Message) bool {
	hook := r.config.OnMessage
	if hook == nil || from.isRelay() {
		return true
	}
	r.ticker.spend(workPerHook)
	return hook(from, message) && from.limits.Check(message) == nil
}

func (r *Room) batchKeyOf(message *codec.Message) batchKey {
	key := batchKey{kind: message.Mode.Kind(), channel: message.Channel, reliable: message.Mode.IsReliable()}
	switch to := &message.To; {
	case to.Audience == codec.Host:
		key.recipients, key.only = toOne, r.host
	case to.Audience == codec.Listed && len(to.Members) == 1:
		key.recipients, key.only = toOne, to.Members[0]
	case to.Audience == codec.Listed:
		key.recipients = toListed
	default:
		key.recipients, key.group = toGroup, to.Group
	}
	return key
}

// goesPrivately reports whether a reliable message must stay apart from other senders': it is large, or
// follows one on its channel that may still be under way.
func (r *Room) goesPrivately(from *Member, channel uint8, large bool) bool {
	c := from.channel(channel)
	c.private = large || c.private && r.hasPrivateLane(from, channel)
	return c.private
}

func (r *Room) hasPrivateLane(from *Member, channel uint8) bool {
	isPrivate := func(b batch) bool { return b.private == from && b.channel == channel }
	hasLane := func(m *Member) bool { return m.isPresent() && m.queue.HasPrivate(from.id, channel) }
	return slices.ContainsFunc(r.snapshot.batches, isPrivate) || slices.ContainsFunc(r.members, hasLane)
}

func (r *Room) listRecipients(b *batch, ids []codec.MemberID) {
	s := r.snapshot
	b.listedAt = int32(len(s.listed))
	for _, id := range ids {
		if m := r.Member(id); m != nil {
			s.listed = append(s.listed, m)
		}
	}
	listed := s.listed[b.listedAt:]
	slices.SortFunc(listed, func(a, b *Member) int { return cmp.Compare(a.id, b.id) })
	b.listedEnd = b.listedAt + int32(len(slices.Compact(listed)))
	r.ticker.spend(len(ids) * workPerPush)
}

func (r *Room) spareSenderAndExceptions(b *batch, from *Member, exceptions []codec.MemberID) {
	r.snapshot.spare(b, from)
	for _, id := range exceptions {
		if m := r.Member(id); m != nil {
			r.snapshot.spare(b, m)
		}
	}
	r.ticker.spend(len(exceptions) * workPerPush)
}

// countNewBatch counts the work of a batch's fan-out ahead, so that a slice makes no more than it can hand out.
func (r *Room) countNewBatch(b *batch) {
	if b.run.Len() == 0 {
		r.ticker.spend(workPerMessage + len(r.recipientsOf(b))*workPerPush)
	}
}
