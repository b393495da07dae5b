package room

import (
	"time"

	"github.com/tickrelay/tickrelay/backpressure"
	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/feed"
	stored "github.com/tickrelay/tickrelay/internal/snapshot"
)

// pushSaved gives one member's queue an item that waited for it.
type pushSaved = func(now time.Duration, span codec.Span, item *stored.Item)

// Restore fills a new room from a snapshot, whatever the limits, and tells nobody.
// seat returns a member's own data, and its queue if it has a stream, whose limits the member keeps.
func (plumbing) Restore(r *Room, now time.Duration, from *stored.Reader, seat func(*Member, *stored.Member) (data any, queue *backpressure.Queue)) {
	r.ticker.tick = r.clock.tickAt(now)
	r.seats.lastID, r.host = from.LastMember, from.Host
	r.partings.advance(now)
	r.partings.current = from.Departures
	for _, saved := range from.Members {
		m := r.restoreMember(now, saved)
		m.profile.Data, m.queue = seat(m, saved)
	}
	for i := range from.Entries {
		r.restoreEntry(now, &from.Entries[i])
	}

	synced := r.encode(&codec.Control{Op: codec.OpSynced})
	defer synced.Release()
	queues := make([]pushSaved, len(r.members))
	for i, m := range r.members {
		if stream := from.Members[i].Stream; stream != nil {
			queues[i] = m.restoreStream(stream, synced)
		}
	}
	for i := range from.Waiting {
		r.restoreWaiting(now, from.Span(from.Waiting[i].Span), &from.Waiting[i], queues)
	}
	r.wantTick(now)
}

func (r *Room) restoreMember(now time.Duration, saved *stored.Member) *Member {
	m := &Member{
		room: r, limits: &r.config.Limits.Limits, id: saved.ID, groups: saved.Groups,
		profile:  Profile{Name: saved.Name, User: saved.User, Properties: saved.Properties},
		joinedAt: saved.JoinedAt, away: saved.Away, lostHost: saved.LostHost, leaving: saved.Left, seated: saved.Left == "",
		hostMail: hostMail{routed: now, host: saved.MailedHost},
	}
	r.members = append(r.members, m)
	if m.seated {
		m.reader = feed.Reader{Log: &r.log, Seat: r.seats.made}
		r.seats.made++
	} else {
		r.leaving++
	}
	for _, group := range m.groups {
		r.addSubscriber(group, m)
	}
	for _, channel := range saved.Channels {
		c := m.channel(channel.ID)
		c.unreported += channel.Credit
		m.unreported += int(channel.Credit)
		for i := range channel.Held {
			message, _ := channel.Held[i].Decode()
			m.holdBack(c, &message)
		}
	}
	return m
}

// memberOrRelay finds leavers too, and returns nil for a member who is gone.
func (r *Room) memberOrRelay(id codec.MemberID) *Member {
	if id == 0 {
		return &r.relay
	}
	if i, found := r.indexOf(id); found {
		return r.members[i]
	}
	return nil
}

func (r *Room) restoreEntry(now time.Duration, saved *stored.Entry) {
	e, latest := r.state.add(codec.StateID{Origin: saved.Origin, Key: saved.Key}), saved.Latest()
	r.hold(e, r.memberOrRelay(latest.Owner))
	e.options, e.order = latest.Options(), saved.Order
	e.exists, e.moved, e.orphan, e.echoed = !saved.Deleted, saved.Moved, saved.Orphan, saved.Echoed
	if shown := saved.Shown; shown != nil {
		e.shown.Data, e.shown.Written, e.shown.Owner, e.shown.Options = shown.Data, min(shown.Tick, r.ticker.tick), shown.Owner, shown.Options()
		r.state.board.Show(&e.shown)
	}
	if saved.Next != nil {
		e.setValue(saved.Next.Data)
		r.noteChange(now, e)
	}
	for _, b := range saved.Baselines {
		e.ownBaselines().uploaded.Keep(b.Round, b.Data)
		r.chargeBaselines(e)
	}
	entries, bytes := e.usage()
	r.account(e.holder, e.id(), entries, bytes)
}

func (m *Member) restoreStream(saved *stored.Stream, synced *codec.Run) pushSaved {
	m.limits = new(saved.Limits)
	m.askRecipient()
	push := queuePlumbing.Restore(m.queue, (*view)(m), saved, synced, m.room.unreliableTTL())
	for _, group := range saved.LacksGroups {
		m.room.state.board.Review(m.owe(), group)
	}
	for _, tick := range saved.LacksTicks {
		m.owe().Miss(tick)
	}
	return push
}

func (r *Room) restoreWaiting(now time.Duration, span codec.Span, saved *stored.Waiting, queues []pushSaved) {
	if sender := r.memberOrRelay(saved.Member); sender != nil && saved.Lane == stored.PrivateMessages {
		sender.channel(span.Head()[0]).private = true
	}
	r.log.Offer(span)
	for i, push := range queues {
		if push != nil && saved.IsFor(i) {
			push(now, span, &saved.Item)
		}
	}
	r.log.EndOffer()
}
