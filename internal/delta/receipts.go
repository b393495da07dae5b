package delta

import (
	"cmp"
	"slices"
	"sort"

	"github.com/tickrelay/tickrelay/codec"
)

const (
	// maxHoles bounds what is remembered of a member's losses. Beyond it, the oldest baselines count as lost too.
	maxHoles = 64
	// neverFragmented is the size up to which an entry fits one datagram in any form.
	neverFragmented = 1100
)

// serialRange is from one serial up to, and not including, another.
type serialRange struct{ from, to uint64 }

// Receipts say which baselines one member has: those whose serials lie in one range, but for a few holes. So
// nothing is kept for each member and entry.
type Receipts struct {
	saved      *uint64
	known      serialRange // each was acknowledged, was not for this member, or lies in a hole
	holes      []serialRange
	subscribed map[codec.Group]uint64 // the first serial that it can have of a group that it has joined
	underWay   int                    // spans
}

// NewReceipts is for a member who has nothing below that serial. The bytes that it is spared are added to saved.
func NewReceipts(first uint64, saved *uint64) *Receipts {
	return &Receipts{known: serialRange{first, first}, saved: saved}
}

// Forget takes the member to have nothing below the serial.
func (r *Receipts) Forget(first uint64) { r.known.from, r.holes = first, nil }

// Subscribe is Forget for one group.
func (r *Receipts) Subscribe(group codec.Group, first uint64) {
	if r.subscribed == nil {
		r.subscribed = map[codec.Group]uint64{}
	}
	r.subscribed[group] = first
}

// Unsubscribe ends what Subscribe began.
func (r *Receipts) Unsubscribe(group codec.Group) { delete(r.subscribed, group) }

// Sent notes that a span of a packed run is under way. [Receipts.Settle] follows once for each call.
func (r *Receipts) Sent(span codec.Span) {
	if r.underWay == 0 {
		r.known.to = max(r.known.to, Of(span).serials(span).from)
	}
	r.underWay++
}

// Settle takes the fate of a span. One that arrived is settled after all that were sent before it.
func (r *Receipts) Settle(span codec.Span, lost bool) {
	r.underWay--
	switch serials := Of(span).serials(span); {
	case lost:
		r.Miss(span)
	case r.underWay > 0 && span.Len() == 1 && span.Size() > neverFragmented:
		r.known.to = max(r.known.to, serials.from) // another of its fragments may yet be lost
	default:
		r.known.to = max(r.known.to, serials.to)
	}
}

// Awaited returns the lowest serial whose fate may not be known yet, if there is one.
func (r *Receipts) Awaited() (serial uint64, any bool) { return r.known.to, r.underWay > 0 }

// Miss notes that the member does not get a span of a packed run.
func (r *Receipts) Miss(span codec.Span) {
	p := Of(span)
	if !p.hasBaselines {
		return
	}
	hole := p.serials(span)
	at := r.firstHoleAbove(hole.from - 1)
	end := at
	for ; end < len(r.holes) && r.holes[end].from <= hole.to; end++ {
		hole = serialRange{min(hole.from, r.holes[end].from), max(hole.to, r.holes[end].to)}
	}
	r.holes = slices.Replace(r.holes, at, end, hole)
	if len(r.holes) == maxHoles {
		r.known.from = max(r.known.from, r.holes[0].to)
		r.holes = slices.Delete(r.holes, 0, 1)
	}
}

// firstHoleAbove returns the index of the first hole that ends above the serial.
func (r *Receipts) firstHoleAbove(serial uint64) int {
	i, _ := slices.BinarySearchFunc(r.holes, serial+1, func(h serialRange, end uint64) int { return cmp.Compare(h.to, end) })
	return i
}

// portion is a packing as one member can take it.
type portion struct {
	*Packing
	receipts *Receipts
	first    uint64 // the lowest serial that the member can have in this group
	takesAll bool
}

func (r *Receipts) portionOf(span codec.Span) portion {
	p := portion{Packing: Of(span), receipts: r, first: r.known.from}
	if p.group != 0 {
		p.first = max(p.first, r.subscribed[p.group])
	}
	p.takesAll = p.oldest > p.newest || p.has(p.oldest, p.newest)
	return p
}

// has reports whether the member has every baseline from one serial to another.
func (p *portion) has(oldest, newest uint64) bool {
	r := p.receipts
	if oldest < p.first || newest >= r.known.to {
		return false
	}
	i := r.firstHoleAbove(oldest)
	return i == len(r.holes) || r.holes[i].from > newest
}

func (p *portion) takes(entry int) bool {
	e := &p.entries[entry]
	return p.takesAll || e.head.form == Whole || p.has(e.needs, e.needs)
}

// endOfStretch returns the first entry of a range that the member does not take as it is.
func (p *portion) endOfStretch(from, to int) int {
	if p.takesAll {
		return to
	}
	for from < to && p.takes(from) {
		from++
	}
	return from
}

// Size returns about how many bytes a span of a packed run takes for the member.
func (r *Receipts) Size(span codec.Span) int {
	p := r.portionOf(span)
	_, from, gapFrom, gapTo, to := codecPlumbing.Place(span)
	return p.size(from, gapFrom) + p.size(gapTo, to)
}

func (p *portion) size(from, to int) (size int) {
	for from < to {
		end := p.endOfStretch(from, to)
		taken, _ := p.sizes(from, end)
		_, declined := p.sizes(end, min(end+1, to))
		size, from = size+taken+declined, end+1
	}
	return size
}

// LeastSize returns what [Receipts.Pack] needs for the span's first entry.
func (r *Receipts) LeastSize(span codec.Span) int {
	first, _ := span.Split(1)
	_, entry, gapFrom, gapTo, _ := codecPlumbing.Place(first)
	if entry == gapFrom {
		entry = gapTo
	}
	w := r.newPacker(nil, span, 0)
	h, bytes := w.entry(entry)
	var scratch [maxHead]byte
	return 1 + len(h.append(scratch[:0], &w.previous, len(bytes))) + len(bytes)
}

// Pack appends the marker, and as many leading entries of a span of a packed run as fit room bytes with it.
// A value whose baseline the member lacks goes whole.
func (r *Receipts) Pack(b []byte, span codec.Span, room int) (_ []byte, count int) {
	w := r.newPacker(append(b, Marker), span, room-1)
	_, from, gapFrom, gapTo, to := codecPlumbing.Place(span)
	count = w.appendRange(from, gapFrom)
	if count == gapFrom-from {
		count += w.appendRange(gapTo, to)
	}
	if packed, _ := span.Split(count); r.saved != nil {
		*r.saved += uint64(max(0, packed.Size()-(len(w.out)-len(b))))
	}
	return w.out, count
}

// packer copies stretches of a packing. Only the first entry of each needs a new head.
type packer struct {
	portion
	values   []byte // the run's
	out      []byte
	room     int
	previous head
}

func (r *Receipts) newPacker(out []byte, span codec.Span, room int) packer {
	run, _, _, _, _ := codecPlumbing.Place(span)
	values, _ := run.All().Bytes()
	return packer{portion: r.portionOf(span), values: values, out: out, room: room}
}

// entry returns an entry as the member takes it.
func (w *packer) entry(i int) (head, []byte) {
	e := &w.entries[i]
	if w.takes(i) {
		return e.head, w.data[e.bytesAt:e.end]
	}
	whole := e.head
	whole.form, whole.distance = Whole, w.previous.distance
	return whole, w.values[e.valueAt:e.wholeEnds]
}

// appendRange returns how many of the entries it had room for.
func (w *packer) appendRange(from, to int) (count int) {
	var scratch [maxHead]byte
	next := from
	for next < to {
		h, bytes := w.entry(next)
		encoded := h.append(scratch[:0], &w.previous, len(bytes))
		if len(encoded)+len(bytes) > w.room {
			break
		}
		w.add(encoded)
		w.add(bytes)
		w.previous = h
		next++
		if h == w.entries[next-1].head {
			next = w.copyStretch(next, to)
		}
	}
	return next - from
}

// copyStretch follows an entry whose head is as in the packing. It returns the first entry that it has not copied.
func (w *packer) copyStretch(from, to int) int {
	begin := int(w.entries[from-1].end)
	fitting := sort.Search(to-from, func(i int) bool { return int(w.entries[from+i].end)-begin > w.room })
	end := w.endOfStretch(from, from+fitting)
	last := &w.entries[end-1]
	w.add(w.data[begin:last.end])
	w.previous = last.head
	return end
}

func (w *packer) add(bytes []byte) {
	w.out = append(w.out, bytes...)
	w.room -= len(bytes)
}
