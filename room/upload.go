package room

import (
	"cmp"
	"slices"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/delta"
)

const (
	// maxPackedWrites is what a body of packed writes may have beyond the largest value. Since its values can
	// be far larger than it is, this bounds the work.
	maxPackedWrites = 32 << 10
	// maxKeptValue keeps a room from holding on to the buffer of one large value.
	maxKeptValue = 4 << 10
)

// upload is a body of packed writes that is being taken.
type upload struct {
	member  *Member
	order   uint64
	round   uint64
	rewrite rewrites
}

// rewrites has an origin and a key for each entry whose baselines a client must give up.
type rewrites []uint32

func (r *rewrites) add(id codec.StateID) { *r = append(*r, uint32(id.Origin), id.Key) }

func (r rewrites) tell(now time.Duration, m *Member) {
	const mostAtOnce = 2048
	for names := range slices.Chunk(r, 2*mostAtOnce) {
		if m.isPresent() {
			m.tell(now, &codec.Control{Op: codec.OpRewrite, Entries: names}, 0)
		}
	}
}

func (r *Room) receivePacked(now time.Duration, m *Member, order uint64, body []byte) error {
	if most := maxPackedWrites + m.limits.StateValue; len(body) > most {
		return codec.MessageTooLarge.With("packed writes have at most %d bytes", most)
	}
	entries, round := delta.ReadWrites(body)
	u := upload{member: m, order: order, round: round}
	var write codec.State
	var coded delta.Coded
	for entries.Next(&write, &coded) {
		if err := r.takePacked(now, &u, &write, &coded); err != nil {
			return err
		}
	}
	if cap(r.state.decoded) > maxKeptValue {
		r.state.decoded = nil
	}
	u.rewrite.tell(now, m)
	return entries.Err()
}

func (r *Room) takePacked(now time.Duration, u *upload, write *codec.State, coded *delta.Coded) error {
	m, e := u.member, r.state.byID[write.ID]
	var known *delta.Pair
	if e.isHeldBy(m) {
		known = e.uploaded()
	}
	value, decoded := known.Decode(r.state.decoded[:0], coded, u.round, m.limits.StateValue)
	r.state.decoded, write.Data = value, value
	if !decoded {
		r.missUpload(now, u, e, write.ID)
		return nil
	}
	r.deltaCounts.SavedIn += uint64(max(0, len(value)-len(coded.Bytes)))
	if err := r.takeWrite(now, m, write, u.order); err != nil {
		return err
	}
	if !coded.IsBaseline || u.round == 0 {
		return nil
	}
	if e == nil {
		e = r.state.byID[write.ID]
	}
	if e.isHeldBy(m) { // or it has been told of the refusal
		r.keepUploaded(now, u, e, value)
	}
	return nil
}

// keepUploaded recalls the entry's baselines if memory is short, and still keeps this one if it can.
func (r *Room) keepUploaded(now time.Duration, u *upload, e *entry, value []byte) {
	isRecalled := e.baselines != nil && e.baselines.dropAt != 0
	isWanted := !isRecalled && r.mayKeepBaseline(value, e.uploaded().Size()/2) || r.hasRoomForBaselines()
	b := e.ownBaselines()
	if isWanted {
		b.dropAt = 0
	} else {
		b.dropAt = cmp.Or(b.dropAt, now+recallGrace)
		u.rewrite.add(e.id())
	}
	if isWanted || r.hasRoomToRecall(u.member) {
		b.uploaded.Keep(u.round, value)
	}
	r.chargeBaselines(e)
}

// missUpload is for a delta that could not be decoded. e may be nil.
func (r *Room) missUpload(now time.Duration, u *upload, e *entry, id codec.StateID) {
	exists := e != nil && e.exists
	switch {
	case exists && e.holder != u.member:
		r.refuse(now, u.member, id, checkOwner(u.member, e))
	case exists && u.order < e.order: // overtaken, perhaps by the write that replaced its baseline
	default:
		r.deltaCounts.BaselineMisses++
		u.rewrite.add(id)
	}
}
