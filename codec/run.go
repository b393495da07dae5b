package codec

import (
	"encoding/binary"
	"math"
	"sync"
	"sync/atomic"
)

// Run is a sequence of entries of one kind, encoded once and shared by every receiver. It holds no
// per-receiver number. One goroutine builds a run and then only reads it; it returns to its pool when
// the last holder releases it.
type Run struct {
	plumbingHatch
	data    []byte
	index   []indexEntry
	meter   *atomic.Int64
	extra   interface{ Release() }
	tick    uint64
	refs    atomic.Int32
	kind    Kind
	headLen uint8
	head    [3]byte
}

type indexEntry struct {
	end    uint32
	sender MemberID // for state, the origin
	key    uint32
}

// Size classes keep a small run that waits in a slow client's queue from pinning a large buffer.
var (
	runSizes = [...]int{128, 512, 2 << 10, 8 << 10, 32 << 10}
	runPools [len(runSizes)]sync.Pool
)

func pooledRun(size int) *Run {
	for class, limit := range runSizes {
		if size <= limit {
			if r, ok := runPools[class].Get().(*Run); ok {
				return r
			}
			size = limit
			break
		}
	}
	return &Run{data: make([]byte, 0, size)}
}

func (r *Run) recycle() {
	r.data, r.index, r.meter, r.extra = r.data[:0], r.index[:0], nil, nil
	for class, limit := range runSizes {
		if cap(r.data) == limit {
			runPools[class].Put(r)
			return
		}
	}
}

// NewRun returns an empty run from a client, held once. Only runs of messages have a channel.
func NewRun(kind Kind, channel uint8) *Run {
	r := pooledRun(0)
	r.kind, r.tick, r.headLen = kind, 0, 0
	r.refs.Store(1)
	if kind == KindMessages || kind == KindInOrder {
		r.head[0], r.headLen = channel, 1
	}
	return r
}

// NewTickRun returns an empty run of messages or state from a room, stamped with its tick.
func NewTickRun(kind Kind, channel uint8, tick uint64) *Run {
	r := NewRun(kind, channel)
	binary.LittleEndian.PutUint16(r.head[r.headLen:], uint16(tick))
	r.tick, r.headLen = tick, r.headLen+2
	return r
}

// ParseRun returns a relay's run, held once, with a copy of the entries that [Span.Bytes] gave.
func (plumbing) ParseRun(kind Kind, channel uint8, tick uint64, entries []byte) (*Run, error) {
	var r *Run
	if kind == KindControl || kind == KindCredit {
		r = NewRun(kind, 0)
	} else {
		r = NewTickRun(kind, channel, tick)
	}
	r.reserve(len(entries))
	r.data = append(r.data, entries...)
	for rest := entries; len(rest) > 0; {
		entry, after, err := parseEntry(kind, rest)
		if err != nil || r.Len() == math.MaxUint16 {
			r.Release()
			return nil, errMalformed
		}
		rest, entry.end = after, uint32(len(entries)-len(after))
		r.index = append(r.index, entry)
	}
	return r, nil
}

func parseEntry(kind Kind, b []byte) (entry indexEntry, rest []byte, err error) {
	switch kind {
	case KindControl:
		err = Unmarshal(b, new(Control))
	case KindState:
		var s State
		rest, err = s.Parse(b)
		entry = indexEntry{sender: s.ID.Origin, key: s.ID.Key}
	case KindMessages, KindInOrder:
		entry.sender, _, rest, err = ParseDelivery(b)
	case KindCredit:
		_, _, rest, err = ParseCredit(b)
	default:
		err = errMalformed
	}
	return entry, rest, err
}

func (r *Run) reserve(n int) {
	if need := len(r.data) + n; need > cap(r.data) {
		larger := pooledRun(max(need, 2*len(r.data)))
		larger.data, larger.index = append(larger.data, r.data...), append(larger.index, r.index...)
		r.data, larger.data = larger.data, r.data
		r.index, larger.index = larger.index, r.index
		larger.recycle()
	}
}

func (r *Run) appendEntry(entry indexEntry, fields, payload []byte) {
	size := len(fields) + len(payload)
	r.reserve(binary.MaxVarintLen32 + size)
	r.data = append(append(binary.AppendUvarint(r.data, uint64(size)), fields...), payload...)
	entry.end = uint32(len(r.data))
	r.index = append(r.index, entry)
}

// AppendEncoded adds bytes that count as one entry, and have no length before them.
func (plumbing) AppendEncoded(r *Run, encoded []byte) {
	r.reserve(len(encoded))
	r.data = append(r.data, encoded...)
	r.index = append(r.index, indexEntry{end: uint32(len(r.data))})
}

// Len returns the number of entries.
func (r *Run) Len() int { return len(r.index) }

// Size returns the bytes of all entries.
func (r *Run) Size() int { return len(r.data) }

// Meter adds the finished run's memory to total, until the run is released for the last time.
func (r *Run) Meter(total *atomic.Int64) {
	r.meter = total
	total.Add(r.memory())
}

func (r *Run) memory() int64 {
	const runSize, indexEntrySize = 96, 12
	return int64(runSize + cap(r.data) + indexEntrySize*cap(r.index))
}

// Release gives up one hold on the run.
func (r *Run) Release() {
	if r.refs.Add(-1) == 0 {
		if r.meter != nil {
			r.meter.Add(-r.memory())
		}
		if r.extra != nil {
			r.extra.Release()
		}
		r.recycle()
	}
}

// Attach gives the run another form of itself, which is released with it.
func (plumbing) Attach(r *Run, form interface{ Release() }) { r.extra = form }

// Attachment returns that, or nil.
func (plumbing) Attachment(r *Run) interface{ Release() } { return r.extra }

func (r *Run) offset(entry uint16) int {
	if entry == 0 {
		return 0
	}
	return int(r.index[entry-1].end)
}
