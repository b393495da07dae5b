package cluster

import (
	"bytes"
	"crypto/rand"
	"crypto/subtle"
	"sync"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay/internal/clusterlink"
)

const (
	// maxArrivals lets eight nodes drain into this one at full speed.
	maxArrivals = 64
	// maxArrivalBytes bounds their snapshots together, and so any one.
	maxArrivalBytes = 256 << 20
	// offerTime is how long after a proposal its snapshot may take: a little more than the sender waits.
	offerTime = maxPause + callTimeout
	// holdTime is how long an accepted snapshot waits for its proof. By default its clients give up then.
	holdTime = 30 * time.Second
)

var errNoTicket = codec.TryAgain.With("it expects no such offer")

type arrivalState int

const (
	receiving arrivalState = iota
	inspecting
	accepted
	restoring
)

// arrival is a room on its way here. It is not live, and may never be: only its sender knows.
type arrival struct {
	ticket    string
	senderKey []byte
	senderID  string
	members   int
	ended     chan struct{} // closed when it leaves the table

	// These change under the table's lock, and no more once it is restoring.
	state     arrivalState
	expiry    *time.Timer
	began     time.Time // when the first part came
	size      int
	snapshot  []byte
	proofHash []byte
	room      clusterlink.Room
}

// arrivals is the table of them. What does not fit is refused, and stays with its sender.
type arrivals struct {
	offerTime, holdTime time.Duration
	abandoned           func(a *arrival, why string)

	mu       sync.Mutex
	byTicket map[string]*arrival
}

func newArrivals(abandoned func(*arrival, string)) *arrivals {
	return &arrivals{offerTime: offerTime, holdTime: holdTime, abandoned: abandoned, byTicket: map[string]*arrival{}}
}

// promised returns the space that the arrivals will take. The caller holds the lock.
func (t *arrivals) promised() (space clusterlink.Space) {
	for _, a := range t.byTicket {
		space.Rooms++
		space.Sessions += a.members
		space.Bytes += a.size
	}
	return space
}

func (t *arrivals) expect(senderKey []byte, senderID string, members int, spare clusterlink.Space) (*arrival, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch promised := t.promised(); {
	case promised.Rooms >= maxArrivals:
		return nil, codec.TryAgain.With("%d rooms are on their way to it already", maxArrivals)
	case promised.Rooms >= spare.Rooms:
		return nil, codec.RoomLimit.With("it has its limit of rooms")
	case members < 0 || members > max(spare.Sessions-promised.Sessions, 0):
		return nil, codec.RelayFull.With("it cannot take %d more sessions", members)
	}
	a := &arrival{ticket: rand.Text(), senderKey: senderKey, senderID: senderID, members: members, ended: make(chan struct{})}
	a.expiry = time.AfterFunc(t.offerTime, func() { t.abandon(a, "its sender fell silent") })
	t.byTicket[a.ticket] = a
	return a, nil
}

func (t *arrivals) find(senderKey []byte, ticket string) *arrival {
	t.mu.Lock()
	defer t.mu.Unlock()
	if a := t.byTicket[ticket]; a != nil && bytes.Equal(a.senderKey, senderKey) {
		return a
	}
	return nil
}

// addPart returns the snapshot once it is whole. A part that is not the next changes nothing.
func (t *arrivals) addPart(a *arrival, part *message, spareBytes int) (whole []byte, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byTicket[a.ticket] != a || a.state != receiving || part.Offset != len(a.snapshot) || len(part.data) == 0 {
		return nil, errNoTicket
	}
	if part.Offset == 0 {
		if free := min(spareBytes, maxArrivalBytes) - t.promised().Bytes; part.Size > free {
			return nil, codec.OutOfMemory.With("the snapshot has %d bytes, and it can take %d", part.Size, max(free, 0))
		}
		a.size = max(part.Size, 0)
		a.snapshot = make([]byte, 0, a.size)
		a.proofHash = part.ProofHash
		a.began = time.Now()
	}
	if len(part.data) > a.size-len(a.snapshot) {
		return nil, codec.BadRequest.With("the snapshot is longer than its sender said")
	}
	a.snapshot = append(a.snapshot, part.data...)
	if len(a.snapshot) < a.size {
		return nil, nil
	}
	a.state = inspecting
	return a.snapshot, nil
}

func (t *arrivals) accept(a *arrival, room clusterlink.Room) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byTicket[a.ticket] != a || !a.expiry.Stop() {
		return errNoTicket
	}
	a.state = accepted
	a.room = room
	a.expiry.Reset(t.holdTime)
	return nil
}

func (a *arrival) is(code, instance string) bool {
	return a.room.Info.Code == code && a.room.Info.Instance == instance
}

// redeem returns the accepted arrival that the proof is for, to one caller only, who restores and removes it.
func (t *arrivals) redeem(code, instance, proof string) *arrival {
	hash := hashProof(proof)
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, a := range t.byTicket {
		if a.state == accepted && a.is(code, instance) && subtle.ConstantTimeCompare(a.proofHash, hash) == 1 {
			a.state = restoring
			return a
		}
	}
	return nil
}

// inState returns an arrival of that room, or nil.
func (t *arrivals) inState(state arrivalState, code, instance string) *arrival {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, a := range t.byTicket {
		if a.state == state && a.is(code, instance) {
			return a
		}
	}
	return nil
}

func (t *arrivals) withdraw(senderKey []byte, ticket string) {
	if a := t.find(senderKey, ticket); a != nil {
		t.abandon(a, "its sender withdrew it")
	}
}

func (t *arrivals) abandon(a *arrival, why string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.abandonLocked(a, why)
}

func (t *arrivals) abandonLocked(a *arrival, why string) {
	if a.state != restoring && t.removeLocked(a) {
		t.abandoned(a, why)
	}
}

func (t *arrivals) remove(a *arrival) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.removeLocked(a)
}

func (t *arrivals) removeLocked(a *arrival) (found bool) {
	if t.byTicket[a.ticket] != a {
		return false
	}
	delete(t.byTicket, a.ticket)
	a.expiry.Stop()
	close(a.ended)
	return true
}

func (t *arrivals) abandonAll(why string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, a := range t.byTicket {
		t.abandonLocked(a, why)
	}
}

func (t *arrivals) count() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.byTicket)
}
