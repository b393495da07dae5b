package cluster

import (
	"slices"
	"testing"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay/internal/clusterlink"
	"github.com/tickrelay/tickrelay/relay/internal/directory/index"
)

func TestViewsIndexFollowsARoomsRecord(t *testing.T) {
	room := &clusterlink.Room{Game: "g", Info: codec.RoomInfo{Name: "r", Capacity: 4}}
	v := newView()
	for i, step := range []struct {
		what    string
		record  record
		removed bool
		listed  bool
	}{
		{"opens", record{Lease: "live", Room: room}, false, true},
		{"is written again", record{Lease: "live", Room: room}, false, true},
		{"hides", record{Lease: "live"}, false, false},
		{"shows again", record{Lease: "live", Room: room}, false, true},
		{"passes to a silent node", record{Lease: "silent", Room: room}, false, false},
		{"comes back", record{Lease: "live", Room: room}, false, true},
		{"closes", record{}, true, false},
	} {
		step.record.revision = uint64(i + 1)
		v.apply(nameKey("g", "r"), step.record, step.removed, true)
		query := index.Query{Game: "g", NotHeldBy: v.leasesBesides(map[string]*peer{"live": {}})}
		var want []*entry
		if step.listed {
			want = append(want, v.entry(nameKey("g", "r")))
		}
		if got := slices.Collect(v.rooms.List(query, "")); !slices.Equal(got, want) {
			t.Errorf("when the room %s, the view lists %v, want %v", step.what, got, want)
		}
	}
}
