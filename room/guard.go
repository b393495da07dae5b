package room

import (
	"bytes"
	"maps"
	"slices"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/reserved"
)

// writeGuarded shows the hook each write that would take effect, but for the limits.
func (r *Room) writeGuarded(now time.Duration, m *Member, write *codec.State, order uint64) error {
	e := r.state.byID[write.ID]
	exists := e != nil && e.exists
	wouldCount := exists && e.holder == m && order >= e.order || !exists && r.mayCreate(m, write)
	if !wouldCount {
		return r.write(now, m, write, order)
	}
	options := write.Options
	if exists && !write.HasOptions {
		options = e.options
	}
	// The hook gets a copy, since the client's later deltas refer to what it sent.
	if r.state.guarded == nil {
		r.state.guarded = new(codec.State)
	}
	guarded := r.state.guarded
	*guarded = codec.State{ID: write.ID, Owner: m.id, Data: append(guarded.Data[:0], write.Data...), Options: options}
	buffer := guarded.Data
	defer func() { guarded.Data = buffer }() // and never a slice of the hook's own
	if err := r.rules.OnState(m, guarded); err != nil {
		return err
	}
	guarded.ID, guarded.HasOptions = write.ID, write.HasOptions || guarded.Options != options
	if err := m.limits.CheckState(guarded.ID, guarded.Data); err != nil {
		return err
	}
	if err := r.write(now, m, guarded, order); err != nil {
		return err
	}
	if !bytes.Equal(guarded.Data, write.Data) {
		e = r.state.byID[write.ID]
		e.corrected = true
		r.noteChange(now, e)
	}
	return nil
}

// guardProperties returns the changes that a member may make to the room's properties, or with a subject to
// that member's.
func (r *Room) guardProperties(by, subject *Member, changes codec.Properties) (codec.Properties, error) {
	if by.isRelay() {
		return changes, nil
	}
	for _, key := range slices.Sorted(maps.Keys(changes)) {
		switch holder := r.rules.Reserved.Holder(key); {
		case holder == reserved.ForServer:
			return nil, codec.NotOwner.With("only the server may set the property %.64q", key)
		case holder == reserved.ForHost && by.id != r.host:
			return nil, codec.NotHost.With("only the host, member %d, may set the property %.64q", r.host, key)
		}
	}
	if r.rules.OnProperties == nil {
		return changes, nil
	}
	guarded := codec.Properties{}
	maps.Copy(guarded, changes)
	return guarded, r.rules.OnProperties(by, subject, guarded)
}
