package room

import (
	"github.com/tickrelay/tickrelay/backpressure"
	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/hatch"
	"github.com/tickrelay/tickrelay/internal/reserved"
)

// plumbing has what only the relay's own packages may call. They get it from the hatch of [Room].
type plumbing struct{}

type plumbingHatch = hatch.Hatch[plumbing]

var _ = Room{}.plumbingHatch // the linter cannot see that other packages use it

var queuePlumbing = hatch.Of((*backpressure.Queue)(nil))

// rules are the relay's additions to a [Config]. The callbacks may be nil.
type rules struct {
	PinnedHost bool // the first member is the host, and nobody after it
	Reserved   reserved.Rules

	// OnState may change the Data and the Options of a member's write, or refuse it.
	OnState func(from *Member, write *codec.State) error
	// OnProperties may edit the changes that a member asks for, or refuse them. subject is nil for the room's.
	OnProperties func(from, subject *Member, changes codec.Properties) error
	// OnClosed runs after the last OnLeft, while the state can still be read.
	OnClosed func()
}

// Rules returns those of a new room, to be filled in before anyone joins.
func (plumbing) Rules(r *Room) *rules { return &r.rules }

// deltaCounts are the relay's additions to [Counts].
type deltaCounts struct {
	SavedIn, SavedOut uint64 // bytes
	BaselineMisses    uint64 // times that the room or a client could not decode a delta
}

// TakeDeltaCounts returns what happened since the last call.
func (plumbing) TakeDeltaCounts(r *Room) (counts deltaCounts) {
	counts, r.deltaCounts = r.deltaCounts, deltaCounts{}
	return counts
}
