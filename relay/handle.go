package relay

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/session"
	"github.com/tickrelay/tickrelay/room"
)

const (
	// maxPosted bounds what a room's handle has queued for its worker, with commandCost for each call.
	maxPosted   = 64 << 20
	commandCost = 256
	maxNotice   = 1024
)

// RoomSpec describes a room to create.
type RoomSpec struct {
	Name     string // unique within its game; random if empty
	Game     string
	Version  string // of the game; if empty in [Server.CreateRoom], any version may join
	Password string
	Options  codec.RoomOptions
}

// Member is a session's seat in a room.
type Member struct {
	ID      codec.MemberID
	Session *Session
}

// MemberInfo is a member as the others see it.
type MemberInfo struct {
	Member
	Properties codec.Properties
	Host, Away bool
}

// CreateRoom opens a room. Unless the spec gives it a time to live, it stays until it is closed.
//
// In a cluster the room opens on this node, and the call waits a few seconds at most for the directory
// to grant its name and code. A hook that must not block calls it from a goroutine of its own there.
func (s *Server) CreateRoom(spec RoomSpec) (*Room, error) {
	r, err := s.newRoom(spec, true)
	if err == nil {
		r, err = s.openRoom(context.Background(), r, nil)
	}
	if err != nil {
		return nil, err
	}
	r.announce()
	r.cell.post(r.beginExpiry)
	return r, nil
}

// Room returns the open room of that game and name, or nil.
func (s *Server) Room(game, name string) *Room {
	s.directory.mu.Lock()
	defer s.directory.mu.Unlock()
	return s.directory.named(game, name)
}

// Rooms returns every open room, by game and name.
func (s *Server) Rooms() []*Room {
	s.directory.mu.Lock()
	rooms := slices.Collect(maps.Values(s.directory.byCode))
	s.directory.mu.Unlock()
	slices.SortFunc(rooms, func(a, b *Room) int { return cmp.Or(strings.Compare(a.game, b.game), strings.Compare(a.name, b.name)) })
	return rooms
}

// Name returns the room's name.
func (r *Room) Name() string { return r.name }

// Game returns the name and the version of the room's game.
func (r *Room) Game() (name, version string) { return r.game, r.version }

// Info describes the room. Its count of members includes those who are joining.
func (r *Room) Info() codec.RoomInfo {
	r.server.directory.mu.Lock()
	defer r.server.directory.mu.Unlock()
	info := r.info
	info.Properties = maps.Clone(info.Properties)
	return info
}

// Members returns the members, by ID.
func (r *Room) Members() []MemberInfo {
	r.server.directory.mu.Lock()
	members := slices.Clone(r.roster)
	r.server.directory.mu.Unlock()
	for i := range members {
		members[i].Properties = maps.Clone(members[i].Properties)
	}
	return members
}

// do queues a change. What the room refuses by the time it runs is logged.
func (r *Room) do(size int, change func(now time.Duration) error) error {
	r.server.directory.mu.Lock()
	listed := r.listed
	r.server.directory.mu.Unlock()
	if !listed {
		return codec.RoomClosed
	}
	cost := int64(size + commandCost)
	if r.posted.Add(cost) > maxPosted {
		r.posted.Add(-cost)
		return codec.QueueFull.With("the room has not caught up with earlier calls")
	}
	r.cell.post(func(now time.Duration) {
		if r.posted.Add(-cost); r.closed {
			return
		}
		if err := change(now); err != nil {
			r.server.noisy.Warn().Err(err).Str("room", r.name).Msg("the room refused a call")
		}
	})
	return nil
}

func (r *Room) request(request *codec.Control) error {
	return r.do(0, func(now time.Duration) error { return r.apply(now, r.sim.Relay(), request) })
}

// requestAbout is request, for a member who must be in the room.
func (r *Room) requestAbout(request *codec.Control) error {
	r.server.directory.mu.Lock()
	_, found := slices.BinarySearchFunc(r.roster, request.Member, func(m MemberInfo, id codec.MemberID) int { return cmp.Compare(m.ID, id) })
	bans := len(r.bans)
	r.server.directory.mu.Unlock()
	switch {
	case !found:
		return errNoMember(request.Member)
	case request.Ban && bans >= maxBans:
		return errBanLimit
	}
	return r.request(request)
}

// Send sends a copy of the message as member 0. The relay has no quota and is not slowed by flow control,
// so watch [Hooks.OnBackpressure] when sending much reliable data.
func (r *Room) Send(message codec.Message) error {
	if err := r.server.limits.Check(&message); err != nil {
		return err
	}
	message.Data, message.To.Members = bytes.Clone(message.Data), slices.Clone(message.To.Members)
	return r.do(len(message.Data), func(now time.Duration) error {
		r.sim.Send(now, &message)
		return nil
	})
}

// WriteState writes a copy of the value to any entry, or creates one whose origin is 0. options may be nil.
func (r *Room) WriteState(id codec.StateID, data []byte, options *codec.StateOptions) error {
	if err := r.server.limits.CheckState(id, data); err != nil {
		return err
	}
	write := &codec.State{ID: id, Data: bytes.Clone(data), HasOptions: options != nil}
	if options != nil {
		write.Options = *options
	}
	return r.do(len(data), func(now time.Duration) error { return r.sim.WriteState(now, write) })
}

// DeleteState removes any entry.
func (r *Room) DeleteState(id codec.StateID) error {
	return r.request(&codec.Control{Op: codec.OpDeleteState, Origin: id.Origin, Key: id.Key})
}

// GiveState makes a member, or with 0 the relay, the owner of any entry.
func (r *Room) GiveState(id codec.StateID, to codec.MemberID) error {
	request := &codec.Control{Op: codec.OpGiveState, Origin: id.Origin, Key: id.Key, Member: to}
	if to == 0 {
		return r.request(request)
	}
	return r.requestAbout(request)
}

// SetProperties changes the room's properties. An empty value deletes its key.
func (r *Room) SetProperties(changes codec.Properties) error {
	if err := room.CheckRoomProperties(r.Info().Properties.With(changes)); err != nil {
		return err
	}
	return r.request(&codec.Control{Op: codec.OpSetRoom, Properties: maps.Clone(changes)})
}

// SetMemberProperties changes a member's properties.
func (r *Room) SetMemberProperties(member codec.MemberID, changes codec.Properties) error {
	if err := room.CheckMemberProperties(changes); err != nil {
		return err
	}
	return r.requestAbout(&codec.Control{Op: codec.OpSetMember, Member: member, Properties: maps.Clone(changes)})
}

// Configure changes the room's settings, as in codec.RoomChange{Locked: new(true)}.
func (r *Room) Configure(change codec.RoomChange) error {
	if err := r.checkChange(&change, session.Never); err != nil {
		return err
	}
	return r.request(&codec.Control{Op: codec.OpConfigure, Change: change.Clone()})
}

// SetHost makes a member the host.
func (r *Room) SetHost(member codec.MemberID) error {
	return r.requestAbout(&codec.Control{Op: codec.OpSetHost, Member: member})
}

// Kick takes a member out of the room with the reason "kicked", and tells it why. Its session goes on.
func (r *Room) Kick(member codec.MemberID, detail string) error {
	return r.requestAbout(&codec.Control{Op: codec.OpKick, Member: member, Detail: detail})
}

// Ban is [Room.Kick] with the reason "banned". The member's user, or else its address, cannot join again.
func (r *Room) Ban(member codec.MemberID, detail string) error {
	return r.requestAbout(&codec.Control{Op: codec.OpKick, Member: member, Detail: detail, Ban: true})
}

// Announce sends every member a notice with the reason "announcement" and up to 1 KiB of text.
func (r *Room) Announce(text string) error {
	if err := checkText("an announcement", text, maxNotice); err != nil {
		return err
	}
	return r.do(len(text), func(now time.Duration) error {
		r.sim.Broadcast(now, &codec.Control{Op: codec.OpNotice, Reason: codec.Announcement, Detail: text})
		return nil
	})
}

// Close ends the room, and frees its name at once. Members get what was sent reliably, and then leave with
// the reason, or with "room_closed" if it is empty. Their sessions go on.
func (r *Room) Close(reason codec.Reason) {
	reason = r.server.refusalOf(cmp.Or(reason, codec.RoomClosed)).Reason
	r.server.directory.remove(r, false)
	r.cell.post(func(time.Duration) { r.close(reason) })
}
