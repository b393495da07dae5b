package codec

// Limits are what a relay tells its clients, so that they refuse at once what it would refuse later.
// Sizes are in bytes.
type Limits struct {
	Reliable            int `msgpack:"reliable"`      // a reliable message
	Unreliable          int `msgpack:"unreliable"`    // an unreliable message
	StateValue          int `msgpack:"state_value"`   // a state value
	StateKeys           int `msgpack:"state_keys"`    // entries that one member owns
	Reassembly          int `msgpack:"reassembly"`    // reliable data that may be under way at once
	UploadRate          int `msgpack:"upload_rate"`   // a second
	TimeoutMillis       int `msgpack:"timeout_ms"`    // silence until the session ends
	UnreliableTTLMillis int `msgpack:"unreliable_ms"` // how long an unreliable message may wait
}

// DefaultLimits returns the limits of a relay with default settings.
func DefaultLimits() Limits {
	return Limits{
		Reliable: 1 << 20, Unreliable: 16 << 10, StateValue: 1 << 10, StateKeys: 1024,
		Reassembly: 2 << 20, UploadRate: 1 << 20, TimeoutMillis: 30_000, UnreliableTTLMillis: 250,
	}
}

// Check returns why the message may not be sent, or nil.
func (l *Limits) Check(m *Message) error {
	limit := l.Unreliable
	if m.Mode.IsReliable() {
		limit = l.Reliable
	}
	switch {
	case m.Mode > Ordered || m.To.Audience > AllExcept:
		return BadRequest.With("unknown mode or audience")
	case len(m.To.Members) > 0 && m.To.Audience != Listed && m.To.Audience != AllExcept:
		return BadRequest.With("a target with members needs the audience Listed or AllExcept")
	case m.To.Group != 0 && m.To.Audience != InGroup:
		return BadRequest.With("a target with a group needs the audience InGroup")
	case len(m.To.Members) > maxTargetMembers:
		return BadRequest.With("a target lists at most %d members", maxTargetMembers)
	case len(m.Data) > limit:
		return MessageTooLarge.With("%d bytes, but the limit for %s messages is %d", len(m.Data), m.Mode, limit)
	}
	for _, id := range m.To.Members {
		if id > maxMemberID {
			return BadRequest.With("%d is not a member ID", id)
		}
	}
	return nil
}

// CheckState returns why the value may not be written, or nil.
func (l *Limits) CheckState(id StateID, data []byte) error {
	if len(data) > l.StateValue {
		return MessageTooLarge.With("%d bytes, but the limit for a state value is %d", len(data), l.StateValue)
	}
	if id.Origin > maxMemberID {
		return BadRequest.With("%d is not a member ID", id.Origin)
	}
	return nil
}
