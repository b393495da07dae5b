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

func (r *Room) setRoomProperties(now time.Duration, by *Member, request *codec.Control) error {
	changes, err := r.checkChange(now, by, nil, request)
	if len(changes) > 0 {
		r.properties = r.properties.With(changes)
		r.Broadcast(now, &codec.Control{Op: codec.OpRoomChanged, Member: by.id, Properties: changes})
	}
	return err
}

func (r *Room) setMemberProperties(now time.Duration, by *Member, request *codec.Control) error {
	m, err := r.subject(by, request.Member)
	if err != nil {
		return err
	}
	changes, err := r.checkChange(now, by, m, request)
	if len(changes) > 0 {
		m.profile.Properties = m.profile.Properties.With(changes)
		m.forgetIntroduction()
		r.Broadcast(now, &codec.Control{Op: codec.OpMemberChanged, Member: m.id, Properties: changes})
	}
	return err
}

// checkChange returns those of the request's properties that differ from the held ones, or why it is refused.
// subject is nil for the room's properties.
func (r *Room) checkChange(now time.Duration, by, subject *Member, request *codec.Control) (codec.Properties, error) {
	held, check := r.properties, CheckRoomProperties
	if subject != nil {
		held, check = subject.profile.Properties, CheckMemberProperties
	}
	if !held.Matches(request.Expect) {
		return nil, codec.Conflict.With("a property does not have the expected value")
	}
	wanted, err := r.guardProperties(by, subject, request.Properties)
	if err == nil {
		err = check(held.With(wanted))
	}
	if err != nil {
		return nil, err
	}
	const newsOverhead = 64
	size, changes := newsOverhead, codec.Properties{}
	for key, value := range wanted {
		size += len(key) + len(value)
		if held[key] != value {
			changes[key] = value
		}
	}
	// News of properties has no flow control, so a flood of it is refused instead.
	isFlood := !by.isRelay() && !by.quotas.Light.Take(now, memberLightRate, size)
	if isFlood && (r.meter().Full() || r.anyFull(now)) {
		return nil, codec.RateLimited.With("properties are changing faster than a member can be told")
	}
	return changes, nil
}
