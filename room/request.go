package room

import (
	"time"
	"unicode/utf8"

	"github.com/tickrelay/tickrelay/codec"
)

// Limits on properties. They keep a full room's roster within a joiner's backlog.
const (
	maxPropertyKey         = 64
	maxRoomProperties      = 256
	maxRoomPropertyBytes   = 16 << 10
	maxMemberProperties    = 32
	maxMemberPropertyBytes = 2 << 10
)

// CheckRoomProperties returns why a room may not have these properties, or nil.
func CheckRoomProperties(p codec.Properties) error {
	return checkProperties(p, "room", maxRoomProperties, maxRoomPropertyBytes)
}

// CheckMemberProperties returns why a member may not have these properties, or nil.
func CheckMemberProperties(p codec.Properties) error {
	return checkProperties(p, "member", maxMemberProperties, maxMemberPropertyBytes)
}

func checkProperties(p codec.Properties, holder string, maxCount, maxBytes int) error {
	size, badKey, badText := 0, false, false
	for key, value := range p {
		size += len(key) + len(value)
		badKey = badKey || key == "" || len(key) > maxPropertyKey
		badText = badText || !utf8.ValidString(key) || !utf8.ValidString(value)
	}
	switch {
	case badText:
		return codec.BadRequest.With("properties are UTF-8 text")
	case badKey:
		return codec.PropertyLimit.With("a property's key has 1 to %d bytes", maxPropertyKey)
	case len(p) > maxCount || size > maxBytes:
		return codec.PropertyLimit.With("a %s has at most %d properties, of %d bytes in all", holder, maxCount, maxBytes)
	}
	return nil
}

// Apply carries out a member's request about properties, the host, groups or state, or returns why not.
func (r *Room) Apply(now time.Duration, m *Member, request *codec.Control) error {
	id := codec.StateID{Origin: request.Origin, Key: request.Key}
	switch request.Op {
	case codec.OpSetRoom:
		return r.setProperties(now, m, &r.properties, request, CheckRoomProperties, codec.Control{Op: codec.OpRoomChanged, Member: m.id})
	case codec.OpSetMember:
		target, err := r.subject(m, request.Member)
		if err != nil {
			return err
		}
		return r.setProperties(now, m, &target.profile.Properties, request, CheckMemberProperties, codec.Control{Op: codec.OpMemberChanged, Member: target.id})
	case codec.OpSetHost:
		if err := r.CheckHost(m); err != nil {
			return err
		}
		target, err := r.find(request.Member)
		if err == nil {
			r.setHost(now, target)
		}
		return err
	case codec.OpSubscribe:
		return r.subscribe(m, request.Groups)
	case codec.OpUnsubscribe:
		r.unsubscribe(m, request.Groups)
		return nil
	case codec.OpDeleteState:
		return r.deleteState(now, m, id)
	case codec.OpGiveState:
		return r.giveState(now, m, id, request.Member)
	case codec.OpClaimState:
		return r.claimState(now, m, id, request.Member)
	}
	return codec.BadRequest.With("unknown request %.32q", request.Op)
}

// CheckHost returns an error unless the member is the host or the relay.
func (r *Room) CheckHost(m *Member) error {
	if m.id != r.host && !m.isRelay() {
		return codec.NotHost.With("only the host, member %d, may do that", r.host)
	}
	return nil
}

func (r *Room) find(id codec.MemberID) (*Member, error) {
	if m := r.Member(id); m != nil {
		return m, nil
	}
	return nil, codec.MemberNotFound.With("member %d is not in the room", id)
}

// subject returns the member whose properties m asks to set: itself, or anyone if it is the host.
func (r *Room) subject(m *Member, id codec.MemberID) (*Member, error) {
	if id == 0 || id == m.id {
		return r.find(m.id)
	}
	if err := r.CheckHost(m); err != nil {
		return nil, err
	}
	return r.find(id)
}

func (r *Room) setProperties(now time.Duration, m *Member, held *codec.Properties, request *codec.Control, check func(codec.Properties) error, news codec.Control) error {
	if !held.Matches(request.Expect) {
		return codec.Conflict.With("a property does not have the expected value")
	}
	merged := held.With(request.Properties)
	if err := check(merged); err != nil {
		return err
	}
	size := 64
	for key, value := range request.Properties {
		size += len(key) + len(value)
	}
	// News of properties has no flow control, so a flood of it is refused instead.
	if !m.isRelay() && !m.light.Take(now, memberLightRate, size) && r.anyFull(now) {
		return codec.RateLimited.With("properties are changing faster than a member can be told")
	}
	news.Properties = codec.Properties{}
	for key, value := range request.Properties {
		if (*held)[key] != value {
			news.Properties[key] = value
		}
	}
	if *held = merged; len(news.Properties) > 0 {
		r.Broadcast(now, &news)
	}
	return nil
}
