package backpressure

import (
	"slices"
	"testing"
)

func TestOrderingsKeepTheNumbersThatSnapshotsHold(t *testing.T) {
	if got := []Ordering{Fence, Barrier, Drain, endsSync, afterPartings}; !slices.Equal(got, []Ordering{1, 2, 4, 16, 32}) {
		t.Errorf("they are %v", got)
	}
}
