package delta

import (
	"math"
	"sync"
	"sync/atomic"

	"github.com/tickrelay/tickrelay/codec"
)

// maxPooledPacking keeps a small run that waits for a slow client from pinning what a large one has grown.
const maxPooledPacking = 64 << 10

// FirstSerial returns the serial of the first entry of a room's run. Runs count from 1, in the order of their sending.
func FirstSerial(run uint64) uint64 { return run << 16 }

// Packing is a room's run of state in packed form, entry for entry. It is attached to the run, and lives as long.
// Queues hold only the run: which form a member gets is decided as it is sent, by its [Receipts].
type Packing struct {
	entries []packedEntry
	data    []byte
	first   uint64 // serial
	// The serials of the baselines that its deltas need lie from oldest to newest.
	oldest, newest uint64
	meter          *atomic.Int64
	group          codec.Group
	hasBaselines   bool
}

type packedEntry struct {
	head               head
	needs              uint64 // a serial, with a delta
	bytesAt, end       uint32 // in the packing
	valueAt, wholeEnds uint32 // in the run
}

var packings = sync.Pool{New: func() any { return new(Packing) }}

// Of returns the packing of the span's run, or nil if it has none.
func Of(span codec.Span) *Packing {
	run, _, _, _, _ := codecPlumbing.Place(span)
	p, _ := codecPlumbing.Attachment(run).(*Packing)
	return p
}

// Attach gives a group's run a packing, which has the run's entries so far.
func Attach(run *codec.Run, group codec.Group, firstSerial uint64) *Packing {
	p := packings.Get().(*Packing)
	*p = Packing{entries: p.entries[:0], data: p.data[:0], first: firstSerial, oldest: math.MaxUint64, group: group}
	var s codec.State
	for rest, _ := run.All().Bytes(); len(rest) > 0; {
		rest, _ = s.Parse(rest) // the room has encoded it
		p.Add(&s, &Coded{Bytes: s.Data}, 0, run.Size()-len(rest))
	}
	codecPlumbing.Attach(run, p)
	return p
}

// Add follows each entry that is added to the run, which then has runSize bytes.
func (p *Packing) Add(s *codec.State, c *Coded, needs uint64, runSize int) {
	previous := new(head)
	if len(p.entries) > 0 {
		previous = &p.entries[len(p.entries)-1].head
	}
	e := packedEntry{head: previous.next(s, c), needs: needs, valueAt: uint32(runSize - len(s.Data)), wholeEnds: uint32(runSize)}
	p.data = append(e.head.append(p.data, previous, len(c.Bytes)), c.Bytes...)
	e.bytesAt, e.end = uint32(len(p.data)-len(c.Bytes)), uint32(len(p.data))
	p.entries = append(p.entries, e)
	p.hasBaselines = p.hasBaselines || c.IsBaseline
	if c.Form != Whole {
		p.oldest, p.newest = min(p.oldest, needs), max(p.newest, needs)
	}
}

// HasBaselines reports whether a member who misses the run will lack something for later deltas.
func (p *Packing) HasBaselines() bool { return p.hasBaselines }

// Meter adds the finished packing's memory to total, until it is released.
func (p *Packing) Meter(total *atomic.Int64) {
	p.meter = total
	total.Add(p.memory())
}

func (p *Packing) memory() int64 {
	const packingSize, entrySize = 96, 48
	return int64(packingSize + cap(p.data) + entrySize*cap(p.entries))
}

// Release is called by the run.
func (p *Packing) Release() {
	if p.meter != nil {
		p.meter.Add(-p.memory())
	}
	if p.memory() <= maxPooledPacking {
		packings.Put(p)
	}
}

// serials returns those of the span's first entry, and of the one after its last.
func (p *Packing) serials(span codec.Span) serialRange {
	_, from, _, _, to := codecPlumbing.Place(span)
	return serialRange{p.first + uint64(from), p.first + uint64(to)}
}

// sizes returns the bytes that a range of entries takes in the packing, and in the run.
func (p *Packing) sizes(from, to int) (packed, whole int) {
	if from == to {
		return 0, 0
	}
	packed, whole = int(p.entries[to-1].end), int(p.entries[to-1].wholeEnds)
	if from > 0 {
		packed, whole = packed-int(p.entries[from-1].end), whole-int(p.entries[from-1].wholeEnds)
	}
	return packed, whole
}
