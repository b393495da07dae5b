package session

import (
	"testing"

	"github.com/tickrelay/tickrelay/internal/snapshot"
)

// A smaller bound would refuse a relay's own snapshot, and a larger one let in a unit that cannot be sent.
func TestSnapshotsBoundUnitsByWhatADatagramHolds(t *testing.T) {
	const plaintext = MaxDatagram - downHeaderSize - tagSize
	if unit, fragment := plaintext-overhead(true, false), plaintext-overhead(true, true); unit != snapshot.MaxUnit || fragment != snapshot.MaxFragment {
		t.Errorf("a datagram holds a unit of %d bytes, or a fragment of %d", unit, fragment)
	}
}
