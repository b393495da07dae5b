package codec

import (
	"encoding/binary"
	"math"
)

// reader walks hand-packed bytes. After a failure it returns zeros, so callers check once, at the end.
type reader struct {
	rest   []byte
	failed bool
}

func (r *reader) uvarint(limit uint64) uint64 {
	if len(r.rest) > 0 && r.rest[0] < 0x80 && uint64(r.rest[0]) <= limit {
		v := r.rest[0]
		r.rest = r.rest[1:]
		return uint64(v)
	}
	v, n := binary.Uvarint(r.rest)
	if n <= 0 || v > limit {
		r.rest, r.failed = nil, true
		return 0
	}
	r.rest = r.rest[n:]
	return v
}

func (r *reader) err() error {
	if r.failed {
		return errMalformed
	}
	return nil
}

// cutEntry splits the first length-prefixed entry from b.
func cutEntry(b []byte) (entry reader, rest []byte) {
	r := reader{rest: b}
	n := r.uvarint(math.MaxInt32)
	if r.failed || n > uint64(len(r.rest)) {
		return reader{failed: true}, nil
	}
	return reader{rest: r.rest[:n:n]}, r.rest[n:]
}
