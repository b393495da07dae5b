package ws

import (
	"time"

	"github.com/tickrelay/tickrelay/internal/feed"
	"github.com/tickrelay/tickrelay/relay/internal/meter"
)

// memoryRetry is how often a refused session asks again. The meter tells nobody when it has room.
const memoryRetry = 50 * time.Millisecond

// memory divides the handler's part of the meter, so that what fills one part cannot stop the others.
type memory struct {
	meter    *meter.Meter
	commands pool         // from the first byte of a message until the room has it
	frames   *meter.Meter // what the sockets of the framing have not sent
	queues   queueAccount
}

func newMemory(account *meter.Meter, limit int) *memory {
	const parts = 3
	part := min(limit, account.Limit()/2) / parts // the rooms keep half at least
	return &memory{
		meter:    account,
		commands: pool{meter: account, limit: part},
		frames:   meter.New(max(part, 1)),
		queues:   queueAccount{meter: account, part: meter.New(part)},
	}
}

// isShort reports whether clients of the framing should have little under way.
func (m *memory) isShort() bool {
	whole := feed.Meter{Used: m.meter.Account(), Limit: int64(m.meter.Limit())}
	return m.frames.Full() || whole.Tight()
}

// reserve leaves the top of the meter to charges that cannot be refused. Were it filled to the brim, the
// next of those would take the relay over its limit, and have a session closed.
func reserve(account *meter.Meter, bytes int) bool {
	const topPart = 8
	belowTop := account.Limit() - account.Limit()/topPart
	return account.Used()+bytes <= belowTop && account.Reserve(bytes)
}

// queueAccount charges the queues of datagrams. Workers call it, so it has no lock.
type queueAccount struct{ meter, part *meter.Meter }

// Reserve reports false, and charges nothing, if there is no room.
func (a queueAccount) Reserve(bytes int) bool {
	if !a.part.Reserve(bytes) {
		return false
	}
	// Sending is what empties a full meter, so a little is charged whatever that says.
	const drainingPart = 16
	if a.part.Used() <= a.meter.Limit()/drainingPart {
		a.meter.Charge(bytes)
		return true
	}
	if !reserve(a.meter, bytes) {
		a.part.Release(bytes)
		return false
	}
	return true
}

// Release gives back what was reserved.
func (a queueAccount) Release(bytes int) {
	a.part.Release(bytes)
	a.meter.Release(bytes)
}
