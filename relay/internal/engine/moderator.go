package engine

import (
	"cmp"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay/internal/directory"
	"github.com/tickrelay/tickrelay/relay/internal/sched"
	"github.com/tickrelay/tickrelay/room"
)

// apply carries out a request of a member, or of the relay itself, and publishes what it changed.
func (r *Room) apply(now time.Duration, by *room.Member, request *codec.Control) error {
	switch request.Op {
	case codec.OpKick:
		return moderator{r, by}.kick(now, request)
	case codec.OpConfigure:
		return moderator{r, by}.configure(now, cmp.Or(request.Change, new(codec.RoomChange)))
	}
	if err := r.logic.Apply(now, by, request); err != nil {
		return err
	}
	switch request.Op {
	case codec.OpSetRoom:
		r.entry.Change(func(f *directory.Facts) { f.Info.Properties = r.logic.Properties() })
		r.cell.noteNews()
	case codec.OpSetMember:
		if changed := r.logic.Member(cmp.Or(request.Member, by.ID())); changed != nil {
			r.noteMember(changed)
		}
	case codec.OpSetHost:
		r.roster.setHost(r.logic.Host())
		r.cell.noteNews()
	}
	return nil
}

// moderator is a member, or the relay, that wants to kick, ban or configure.
type moderator struct {
	room   *Room
	member *room.Member
}

func (m moderator) isRelay() bool { return m.member.ID() == 0 }

// checkRight keeps whoever happens to join a server's room first from locking it for good.
func (m moderator) checkRight() error {
	if m.room.entry.Permanent && !m.isRelay() {
		return codec.NotHost.With("the server made this room, and only it may do that")
	}
	return m.room.logic.CheckHost(m.member)
}

func errNoMember(id codec.MemberID) error {
	return codec.MemberNotFound.With("member %d is not in the room", id)
}

func (m moderator) kick(now time.Duration, request *codec.Control) error {
	if err := m.checkRight(); err != nil {
		return err
	}
	r := m.room
	target := r.logic.Member(request.Member)
	if target == nil {
		return errNoMember(request.Member)
	}
	s := memberOf(target).Session
	reason := &codec.Error{Reason: codec.Kicked, Detail: request.Detail}
	if request.Ban {
		if err := r.entry.Ban(s.report.identity.User, s.link.route.prefix()); err != nil {
			return err
		}
		reason.Reason = codec.Banned
	}
	r.logic.Flush(now) // so that last words reach it
	reason = r.shared.logs.refusalOf(reason)
	if seatOf(target).isVacant() {
		r.unseat(now, target, reason.Reason)
	} else {
		s.leave(now, reason, keepReliable)
	}
	return nil
}

func (m moderator) configure(now time.Duration, change *codec.RoomChange) error {
	r := m.room
	if !m.isRelay() {
		if err := cmp.Or(m.checkRight(), r.shared.checkChange(change, r.shared.MaxEmptyRoomTTL)); err != nil {
			return err
		}
	}
	facts := r.entry.Change(func(f *directory.Facts) {
		f.Info.Hidden = valueOr(change.Hidden, f.Info.Hidden)
		f.Info.Locked = valueOr(change.Locked, f.Info.Locked)
		f.Info.Capacity = valueOr(change.Capacity, f.Info.Capacity)
		if change.EmptyTTLMillis != nil {
			f.EmptyTTL = time.Duration(*change.EmptyTTLMillis) * time.Millisecond
		}
	})
	if change.EmptyTTLMillis != nil {
		r.expires = sched.Never
		if facts.Info.Members == 0 {
			r.beginExpiry(now)
		}
	}
	r.logic.Reconfigure(now, m.member, facts.Info)
	r.cell.noteNews()
	return nil
}
