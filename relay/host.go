package relay

import (
	"cmp"
	"slices"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/session"
	"github.com/tickrelay/tickrelay/room"
)

// apply carries out a request of a member, or of the relay itself.
func (r *Room) apply(now time.Duration, m *room.Member, request *codec.Control) error {
	switch request.Op {
	case codec.OpKick:
		return r.kick(now, m, request)
	case codec.OpConfigure:
		return r.configure(now, m, cmp.Or(request.Change, new(codec.RoomChange)))
	case codec.OpSetRoom, codec.OpSetMember, codec.OpSetHost:
		r.changed()
	}
	return r.sim.Apply(now, m, request)
}

// checkRule returns an error unless the member may kick, ban and configure. Whoever happens to join a
// server's room first must not be able to lock it for good.
func (r *Room) checkRule(m *room.Member) error {
	if r.permanent && m.ID() != 0 {
		return codec.NotHost.With("the server made this room, and only it may do that")
	}
	return r.sim.CheckHost(m)
}

func (r *Room) kick(now time.Duration, by *room.Member, request *codec.Control) error {
	if err := r.checkRule(by); err != nil {
		return err
	}
	target := r.sim.Member(request.Member)
	if target == nil {
		return errNoMember(request.Member)
	}
	s, reason := memberOf(target).Session, &codec.Error{Reason: codec.Kicked, Detail: request.Detail}
	if request.Ban {
		if err := r.ban(s); err != nil {
			return err
		}
		reason.Reason = codec.Banned
	}
	r.sim.Flush(now) // so that last words reach it
	s.leave(now, r.server.refusalOf(reason), true)
	return nil
}

func errNoMember(id codec.MemberID) error {
	return codec.MemberNotFound.With("member %d is not in the room", id)
}

var errBanLimit = codec.BanLimit.With("a room has at most %d bans", maxBans)

func (r *Room) ban(s *Session) error {
	entry := ban{user: s.identity.user}
	if entry.user == "" {
		entry.prefix = prefixOf(s.path.Remote)
	}
	d := &r.server.directory
	d.mu.Lock()
	defer d.mu.Unlock()
	if slices.Contains(r.bans, entry) {
		return nil
	}
	if len(r.bans) >= maxBans {
		return errBanLimit
	}
	r.bans = append(r.bans, entry)
	return nil
}

func (r *Room) checkChange(change *codec.RoomChange, maxTTL time.Duration) error {
	if change.Capacity != nil && *change.Capacity == 0 {
		return r.server.errCapacity()
	}
	return r.server.checkOptions(&codec.RoomOptions{Capacity: valueOr(change.Capacity, 0), EmptyTTLMillis: valueOr(change.EmptyTTLMillis, 0)}, maxTTL)
}

func valueOr[T any](given *T, otherwise T) T {
	if given != nil {
		return *given
	}
	return otherwise
}

func (r *Room) configure(now time.Duration, by *room.Member, change *codec.RoomChange) error {
	if by.ID() != 0 {
		if err := cmp.Or(r.checkRule(by), r.checkChange(change, r.server.config.MaxEmptyRoomTTL)); err != nil {
			return err
		}
	}
	d := &r.server.directory
	d.mu.Lock()
	r.info.Hidden, r.info.Locked = valueOr(change.Hidden, r.info.Hidden), valueOr(change.Locked, r.info.Locked)
	r.info.Capacity = valueOr(change.Capacity, r.info.Capacity)
	if change.EmptyTTLMillis != nil {
		r.emptyTTL = time.Duration(*change.EmptyTTLMillis) * time.Millisecond
	}
	info := r.info
	d.mu.Unlock()
	if change.EmptyTTLMillis != nil {
		if r.expires = session.Never; info.Members == 0 {
			r.beginExpiry(now)
		}
	}
	r.sim.Reconfigure(now, by, info)
	r.changed()
	return nil
}
