package room

import (
	"slices"
	"time"

	stored "github.com/tickrelay/tickrelay/internal/snapshot"
	"github.com/tickrelay/tickrelay/room/internal/board"
)

// Save adds the members and the state to a snapshot, and changes nothing. It follows
// [Room.Flush], between two ticks. seat adds what the caller knows of a member, with a stream if it carries on.
func (plumbing) Save(r *Room, now time.Duration, w *stored.Writer, seat func(*Member, *stored.Member)) {
	into := &w.Room
	into.Time, into.LastMember, into.Host = now-r.clock.start, r.seats.lastID, r.host
	into.Departures = int32(r.partings.recent(now))
	into.Info.Properties = r.properties
	into.Entries = r.relay.saveEntries(make([]stored.Entry, 0, len(r.state.byID)))
	for _, m := range r.members {
		saved := m.save(now)
		w.AddMember(saved)
		seat(m, saved)
		if saved.Stream != nil {
			queuePlumbing.Save(m.queue, w)
			m.saveLag(w)
		}
		into.Entries = m.saveEntries(into.Entries)
	}
}

func (m *Member) save(now time.Duration) *stored.Member {
	saved := &stored.Member{
		ID: m.id, Name: m.profile.Name, User: m.profile.User, Properties: m.profile.Properties, Groups: m.groups,
		JoinedAt: m.joinedAt, Away: m.away, LostHost: m.lostHost, Left: m.leaving,
	}
	if host := m.room.Member(m.hostMail.host); host != nil && m.hostMail.routed >= host.unconfirmedSince(now) {
		saved.MailedHost = host.id
	}
	for i := range m.channels {
		c := &m.channels[i]
		channel := stored.Channel{ID: c.id, Credit: c.unreported}
		for j := range c.held {
			channel.Held = append(channel.Held, stored.NewMessage(&c.held[j]))
		}
		saved.Channels = append(saved.Channels, channel)
	}
	return saved
}

func (m *Member) saveEntries(entries []stored.Entry) []stored.Entry {
	for _, e := range m.owned {
		saved := stored.Entry{
			Origin: e.id().Origin, Key: e.id().Key, Order: e.order, Deleted: !e.exists, Moved: e.moved || e.corrected,
			Orphan: e.orphan, Echoed: e.echoed,
		}
		if shown := &e.shown; shown.IsShown() {
			saved.Shown = stored.NewValue(shown.Data, shown.Written, shown.Owner, shown.Options)
		}
		if e.queuedBy != nil {
			saved.Next = stored.NewValue(e.value(), 0, m.id, e.options)
		}
		if uploaded := e.uploaded(); uploaded != nil {
			for _, b := range uploaded {
				if b.Number != 0 {
					saved.Baselines = append(saved.Baselines, stored.Baseline{Round: b.Number, Data: b.Data})
				}
			}
		}
		entries = append(entries, saved)
	}
	return entries
}

// saveLag adds what the room knows that the member lacks to what its queue does.
func (m *Member) saveLag(w *stored.Writer) {
	if m.lag == nil {
		return
	}
	into, cursor := w.Stream(), &m.lag.cursor
	into.LacksGroups, into.LacksTicks = cursor.ReviewedGroups(), cursor.MissedTicks()
	m.room.state.board.PeekRemovals(cursor, func(removal board.Removal) {
		if m.mayHold(removal.Group) {
			w.Lack(removal.ID)
		}
	})
	rest := lag{initial: slices.Clone(m.lag.initial), own: m.lag.own}
	for e := rest.nextInitial(m); e != nil; e = rest.nextInitial(m) {
		into.Initial = append(into.Initial, stored.NameOf(e.ID))
	}
}
