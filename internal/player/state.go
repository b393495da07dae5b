package player

import (
	"cmp"
	"encoding/binary"
	"maps"
	"slices"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/session"
)

// seenEntry orders what arrives of a state entry. A removed one is remembered for as long as an older
// packet could still be accepted.
type seenEntry struct {
	stamp    uint64 // the tick of the run that brought it
	packet   uint64 // which orders runs of one tick; 0 for a reliable run
	written  uint64
	appeared time.Duration // when it last became present
	owner    codec.MemberID
	keep     bool
	removed  bool
}

func (p *Player) receiveState(r session.Record) error {
	if len(r.Body) < 2 {
		return codec.ProtocolError.With("a frame of state has no head")
	}
	m := &p.mirror
	stamp, packet := m.clock.expand(p.now, binary.LittleEndian.Uint16(r.Body)), r.Order
	if r.Reliable {
		packet = 0
	}
	var s codec.State
	for body := r.Keep(2); len(body) > 0; {
		var err error
		if body, err = s.Parse(body); err != nil {
			return err
		}
		old, known := m.entries[s.ID]
		// The relay sends an unknown owner's entries again once it knows that the join has arrived.
		if stamp < old.stamp || stamp == old.stamp && packet < old.packet || !s.Removed && !m.knows(s.Owner) {
			continue
		}
		entry := seenEntry{stamp, packet, stamp - min(s.Age, stamp), old.appeared, s.Owner, s.Options.Keep, s.Removed}
		present := known && !old.removed
		if s.Removed {
			entry.written = old.written
		} else if !present {
			entry.appeared = p.now
		}
		switch {
		case s.Removed && present:
			p.events.push(Event{Type: StateRemoved, ID: s.ID, Hidden: s.Hidden, Tick: stamp, at: p.now})
		case !s.Removed && (!present || entry.written != old.written):
			p.events.push(Event{Type: State, ID: s.ID, From: s.Owner, Data: s.Data, Tick: entry.written, at: p.now})
			if s.Owner != m.Self {
				delete(p.outbox.options, s.ID)
			}
		}
		m.entries[s.ID] = entry
	}
	m.mostEntries = max(m.mostEntries, len(m.entries))
	if highest := p.highestPacket(); highest > m.swept+2*session.ReplayWindow {
		maps.DeleteFunc(m.entries, func(_ codec.StateID, e seenEntry) bool { return e.removed && e.packet+session.ReplayWindow < highest })
		m.swept = highest
	}
	if len(m.entries) > maxEntries {
		return codec.ProtocolError.With("too many state entries")
	}
	return nil
}

// removeStateOf removes a leaving member's entries, but for those that pass to the host.
func (p *Player) removeStateOf(member codec.MemberID) {
	var ids []codec.StateID
	for id, e := range p.mirror.entries {
		if e.owner == member && !e.keep && !e.removed {
			ids = append(ids, id)
		}
	}
	slices.SortFunc(ids, func(a, b codec.StateID) int {
		return cmp.Or(cmp.Compare(a.Origin, b.Origin), cmp.Compare(a.Key, b.Key))
	})
	for _, id := range ids {
		e := p.mirror.entries[id]
		e.removed, e.packet = true, p.highestPacket()
		p.mirror.entries[id] = e
		p.events.push(Event{Type: StateRemoved, ID: id, Tick: e.stamp, at: p.now})
	}
}
