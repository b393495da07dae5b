package room

import "github.com/tickrelay/tickrelay/codec"

const (
	// entryCost is counted with each value in every limit, so that empty ones are bounded too.
	entryCost = 64
	// entryIndexCost is what the meter is charged besides, for the entry's places in the room's tables.
	entryIndexCost = 96
	// smallState is what a member may hold however full the relay is.
	smallState = 4 << 10
	// relayKeys is the limit of member 0, which may hold a whole world.
	relayKeys = 1 << 16
)

func (l *Limits) addState(entries, bytes int) {
	if entries == 0 && bytes == 0 {
		return
	}
	l.Buffered.Add(int64(bytes + entries*entryIndexCost))
	l.stateBytes.Add(int64(bytes))
	l.stateEntries.Add(int64(entries))
}

// stateIsFull keeps state, which never drains, from taking the memory that messages need: it may have
// half of the limit, and three quarters with its tables.
func (l *Limits) stateIsFull() bool {
	bytes := l.stateBytes.Load()
	return bytes > l.Memory/2 || bytes+l.stateEntries.Load()*entryIndexCost > l.Memory-l.Memory/4
}

// overflowOf returns how much of a member's bytes lies beyond its guaranteed share of the room's limit.
func (r *Room) overflowOf(bytes int) int {
	return max(0, bytes-r.config.Limits.StateBytes/2/r.config.Capacity)
}

func (r *Room) overflowGrowth(m *Member, bytes int) int {
	return r.overflowOf(int(m.bytes)+bytes) - r.overflowOf(int(m.bytes))
}

func (r *Room) recountOverflow() {
	r.state.overflow = r.overflowOf(int(r.relay.bytes))
	for _, m := range r.members {
		r.state.overflow += r.overflowOf(int(m.bytes))
	}
}

// account adds to what the member, the room and the relay hold.
func (r *Room) account(m *Member, id codec.StateID, entries, bytes int) {
	r.accountToMember(m, id, entries, bytes)
	r.state.bytes += bytes
	r.state.entries += entries
	r.config.Limits.addState(entries, bytes)
}

func (r *Room) accountToMember(m *Member, id codec.StateID, entries, bytes int) {
	r.state.overflow += r.overflowGrowth(m, bytes)
	*m.countFor(id) += int32(entries)
	m.bytes += int32(bytes)
}

// checkGrowth returns why the member may not hold so much more, or nil.
func (r *Room) checkGrowth(m *Member, id codec.StateID, entries, bytes int) error {
	limits := r.config.Limits
	maxKeys := limits.StateKeys
	if m.isRelay() {
		maxKeys = max(maxKeys, relayKeys)
	}
	if entries > 0 && int(*m.countFor(id)) >= maxKeys {
		return codec.StateLimit.With("a member owns at most %d state entries of its own, and as many of others", maxKeys)
	}
	if bytes <= 0 {
		return nil
	}
	overflow := r.overflowGrowth(m, bytes)
	commonHalfIsFull := overflow > 0 && r.state.overflow+overflow > limits.StateBytes/2
	if commonHalfIsFull || r.state.bytes+bytes > limits.StateBytes {
		return codec.StateLimit.With("the room holds at most %d bytes of state", limits.StateBytes)
	}
	if int(m.bytes)+bytes > smallState && (r.meter().Full() || limits.stateIsFull()) {
		return codec.OutOfMemory
	}
	return nil
}
