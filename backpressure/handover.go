package backpressure

import (
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/feed"
	"github.com/tickrelay/tickrelay/internal/snapshot"
)

// rewirable is a table that writes to the queue that reads it.
type rewirable interface {
	Rewire(queue *Queue, wake func())
}

var savedPhases = [...]snapshot.Join{live: snapshot.Joined, syncing: snapshot.Syncing, confirming: snapshot.Confirming}

// TakeOver has the queue drop what it holds, and go on with all that another does, over its own link. The other is left empty.
func (plumbing) TakeOver(q *Queue, former *Queue) {
	q.Close()
	link := q.link
	*q, *former = *former, Queue{contents: &noContents, link: former.link, ttl: former.ttl}
	q.link = link
	q.rewire()
}

func (q *Queue) rewire() {
	if table, writes := q.table.(rewirable); writes {
		table.Rewire(q, q.noteOwed)
	}
	if follower, follows := q.link.(tableFollower); follows {
		follower.Follow(q.table)
	}
}

// Save adds all but the unreliable messages to a room's snapshot, and changes nothing.
func (plumbing) Save(q *Queue, w *snapshot.Writer) {
	s, r, into := &q.state, &q.reliable, w.Stream()
	into.Join, into.SyncedUnit = savedPhases[s.phase], r.syncedUnit
	for _, id := range s.initial {
		into.Initial = append(into.Initial, snapshot.NameOf(id))
	}
	for _, m := range r.mentions {
		into.Mentions = append(into.Mentions, snapshot.Mention{Unit: m.unit, Member: m.member, Left: m.left})
	}
	for _, id := range s.marks.turns.all() {
		w.Lack(id)
	}
	for _, span := range s.lost.all() {
		w.LackAll(span)
	}
	for _, span := range s.fresh {
		w.LackAll(span)
	}

	saveItems(w, r.control.items.all(), snapshot.Item{Lane: snapshot.Controls})
	saveItems(w, r.latePartings, snapshot.Item{Lane: snapshot.Partings})
	saveItems(w, r.partings.items.all(), snapshot.Item{Lane: snapshot.Partings})
	for _, l := range r.lanes {
		var place snapshot.Item
		if l.isPrivate() {
			place.Lane, place.Member = snapshot.PrivateMessages, l.sender()
		}
		if l.pace != nil {
			place.Pace = int(l.pace.rate.PerSecond)
		}
		saveItems(w, l.items.all(), place)
	}
}

// saveItems saves items and their followers, all in one lane, which place describes.
func saveItems(w *snapshot.Writer, items []item, place snapshot.Item) {
	save := func(it *item) {
		saved := place
		saved.Span, saved.Ordering = w.Span(it.frame.Span), uint8(it.ordering)
		if it.member != 0 {
			saved.Member = it.member
		}
		if it.hasBegun() {
			saved.Sent, saved.Fragment = it.frame.Sent, it.frame.Fragment
		}
		w.Wait(saved, it.order)
	}
	for i := range items {
		first := &items[i]
		save(first)
		if first.followers == nil {
			continue
		}
		first.followers.Peek(feed.Item{Order: first.order}, func(next *feed.Item) {
			var follower item
			follower.set(next)
			save(&follower)
		})
	}
}

// Restore is [Queue.Join] for a member from a snapshot, whose link has been restored. The caller then gives
// push each item that waited, in order.
func (plumbing) Restore(q *Queue, table Table, saved *snapshot.Stream, synced *codec.Run, ttl time.Duration) (push func(time.Duration, codec.Span, *snapshot.Item)) {
	q.own()
	q.table, q.ttl = table, ttl
	q.bindTable()
	q.rewire()
	s, r := &q.state, &q.reliable
	switch saved.Join {
	case snapshot.Syncing:
		s.phase, s.synced = syncing, synced
		synced.All().Retain()
	case snapshot.Confirming:
		s.phase = confirming
	}
	for _, name := range saved.Initial {
		s.initial = append(s.initial, name.ID())
	}
	for _, name := range saved.Lacks {
		q.MarkState(name.ID())
	}
	for _, m := range saved.Mentions {
		r.mentions = append(r.mentions, mention{unit: m.Unit, member: m.Member, left: m.Left})
	}
	r.syncedUnit = saved.SyncedUnit
	// One fence behind all that was sent stands for whatever each lane would have waited for.
	r.fenceUnit, _ = q.link.Units()
	return r.restoreItem
}

func (r *reliableQueue) restoreItem(now time.Duration, span codec.Span, saved *snapshot.Item) {
	added := feed.Item{Span: span, Queued: now, Member: saved.Member, Ordering: saved.Ordering}
	l, key, bytes := &r.control, sharedLane(controlChannel), &r.otherBytes
	switch saved.Lane {
	case snapshot.Partings:
		l, key = &r.partings, sharedLane(partingChannel)
	case snapshot.Messages:
		key, bytes = sharedLane(channelOf(span)), &r.dataBytes
		l = r.lanes.open(key)
	case snapshot.PrivateMessages:
		key, bytes, added.Member = privateLane(channelOf(span), saved.Member), &r.dataBytes, 0
		l = r.lanes.open(key)
		l.setPace(float64(saved.Pace))
	}
	if saved.Sent == 0 {
		*bytes += r.push(l, key, added)
	} else {
		added.Order = r.nextOrder()
		begun := r.pushOwn(l, &added)
		begun.frame.Sent, begun.frame.Fragment, begun.frame.Floor = saved.Sent, saved.Fragment, r.fenceUnit
		*bytes += begun.size()
	}
	if saved.Lane == snapshot.Controls && saved.Member != 0 {
		r.lastJoined = r.order
	}
}
