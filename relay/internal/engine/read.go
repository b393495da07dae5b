package engine

import (
	"bytes"
	"maps"
	"slices"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/recording"
)

const (
	// maxRecordings, each with twice its part of the meter, leave three quarters to the games.
	maxRecordings = 8
	recordingPart = 64
)

// State returns a copy of an entry. Like the other readers, it waits for a pass of the room that is under way.
func (r *Room) State(id codec.StateID) (entry codec.State, exists bool) {
	r.passing.Lock()
	defer r.passing.Unlock()
	entry, exists = roomPlumbing.State(r.logic, id)
	entry.Data = bytes.Clone(entry.Data)
	return entry, exists
}

// StateIDs names the entries, by origin and key.
func (r *Room) StateIDs() []codec.StateID {
	r.passing.Lock()
	ids := roomPlumbing.StateIDs(r.logic)
	r.passing.Unlock()
	slices.SortFunc(ids, codec.StateID.Compare)
	return ids
}

// MemberProperties returns a copy.
func (r *Room) MemberProperties(id codec.MemberID) codec.Properties {
	r.passing.Lock()
	defer r.passing.Unlock()
	return maps.Clone(roomPlumbing.MemberProperties(r.logic, id))
}

// Record returns a tap on the room's traffic, and what ends it.
func (r *Room) Record() (_ *recording.Tap, stop func(), _ error) {
	s := r.shared
	if s.recordings.Add(1) > maxRecordings {
		s.recordings.Add(-1)
		return nil, nil, codec.TryAgain.With("the relay makes at most %d recordings at a time", maxRecordings)
	}
	now := s.Clock()
	tap := recording.NewTap(now, s.Meter.Limit()/recordingPart, s.Meter.Account())
	r.attach(now, tap)
	return tap, func() {
		tap.Close()
		s.recordings.Add(-1)
	}, nil
}

func (r *Room) attach(now time.Duration, tap *recording.Tap) {
	r.passing.Lock()
	defer r.passing.Unlock()
	roomPlumbing.Record(r.logic, now, tap)
	if r.closed {
		roomPlumbing.EndRecordings(r.logic, now, r.ending)
	}
}
