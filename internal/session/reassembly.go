package session

import (
	"math"
	"slices"
	"time"

	"github.com/tickrelay/tickrelay/codec"
)

const (
	// Unreliable fragments are sent together, so one that is this late is lost.
	looseLife     = time.Second
	maxLooseBytes = 192 << 10
	// framing is more than the head and entry header around the largest payload.
	framing = 2048
)

var errReassembly error = &codec.Error{Reason: codec.MessageTooLarge, Detail: "fragments exceed the reassembly limit"}

type partial struct {
	body    []byte
	began   time.Duration
	id      uint32
	missing int
}

// reassembly joins fragments. Memory for a whole entry is reserved at its first fragment.
type reassembly struct {
	reliable   []partial
	loose      []partial // unreliable, oldest first
	reserved   int
	looseBytes int
}

func (r *reassembly) dropOldestLoose() {
	r.looseBytes -= len(r.loose[0].body)
	r.loose = slices.Delete(r.loose, 0, 1)
}

func (r *reassembly) expire(now time.Duration) {
	for len(r.loose) > 0 && now >= r.loose[0].began+looseLife {
		r.dropOldestLoose()
	}
}

// addFragment returns the whole body when this fragment completes it.
func (r *reassembly) addFragment(f *frame, now time.Duration, limits *codec.Limits) ([]byte, error) {
	id, b, ok1 := cutUvarint(f.body, math.MaxUint32)
	total, b, ok2 := cutUvarint(b, math.MaxInt32)
	offset, b, ok3 := cutUvarint(b, total)
	// The lower limit on the total bounds the number of partial entries.
	if !ok1 || !ok2 || !ok3 || len(b) == 0 || offset+uint64(len(b)) > total || total < MaxEntry/2 {
		return nil, errMalformed
	}
	list, used := &r.loose, &r.looseBytes
	if f.reliable {
		list, used = &r.reliable, &r.reserved
	}
	i := slices.IndexFunc(*list, func(p partial) bool { return p.id == uint32(id) })
	if i < 0 {
		if f.reliable && r.reserved+int(total) > limits.Reassembly ||
			!f.reliable && int(total) > max(limits.Unreliable, limits.StateValue)+framing {
			return nil, errReassembly
		}
		for !f.reliable && len(r.loose) > 0 && r.looseBytes+int(total) > maxLooseBytes {
			r.dropOldestLoose()
		}
		i, *used = len(*list), *used+int(total)
		*list = append(*list, partial{body: make([]byte, total), began: now, id: uint32(id), missing: int(total)})
	}
	p := &(*list)[i]
	if len(p.body) != int(total) {
		return nil, errMalformed
	}
	if p.missing -= copy(p.body[offset:], b); p.missing > 0 {
		return nil, nil
	}
	body := p.body
	*list, *used = slices.Delete(*list, i, i+1), *used-len(body)
	return body, nil
}
