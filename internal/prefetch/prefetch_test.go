package prefetch

import "testing"

func TestAnyAddressWillDoAndNothingChangesOrEscapes(t *testing.T) {
	type record struct {
		first [300]byte
		last  int
	}
	shared := any(&record{last: 7})
	allocations := testing.AllocsPerRun(10, func() {
		local := record{last: 7}
		Whole(&local)
		Whole((*record)(nil))
		Between(&local.first, &local.last)
		Slice(local.first[:])
		Slice([]int(nil))
		Behind(shared)
		if local != (record{last: 7}) {
			t.Errorf("the record became %v", local)
		}
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}
