package snapshot

import (
	"cmp"
	"slices"

	"github.com/tickrelay/tickrelay/codec"
)

// Writer collects a snapshot from a room's parts, one member at a time. It borrows what it is given, so the
// room must stand still until [Writer.Encode] has returned.
type Writer struct {
	Room Room

	runs    map[*codec.Run]int
	waiting []queuedItem
	places  map[itemKey]int // in waiting
	lacked  map[codec.StateID]bool
}

// itemKey is the same in all queues that share one record of an item.
type itemKey struct {
	Item
	order uint64
}

type queuedItem struct {
	Waiting
	order uint64
}

// NewWriter returns an empty snapshot.
func NewWriter() *Writer {
	return &Writer{Room: Room{Version: Version}, runs: map[*codec.Run]int{}, places: map[itemKey]int{}, lacked: map[codec.StateID]bool{}}
}

// AddMember begins the member whom Stream, Lack and Wait concern.
func (w *Writer) AddMember(m *Member) {
	w.Room.Members = append(w.Room.Members, m)
	clear(w.lacked)
}

// Stream returns that member's.
func (w *Writer) Stream() *Stream { return w.Room.Members[len(w.Room.Members)-1].Stream }

// Lack notes an entry whose latest value, or removal, the member may lack.
func (w *Writer) Lack(id codec.StateID) {
	if !w.lacked[id] {
		w.lacked[id] = true
		w.Stream().Lacks = append(w.Stream().Lacks, NameOf(id))
	}
}

// LackAll is Lack for each entry of a span of state.
func (w *Writer) LackAll(span codec.Span) {
	for i := range span.Len() {
		w.Lack(span.StateID(i))
	}
}

// Wait notes an item that waits for the member. Its order is its position among all that the member's queue took.
func (w *Writer) Wait(item Item, order uint64) {
	key, member := itemKey{item, order}, len(w.Room.Members)-1
	place, known := w.places[key]
	if !known {
		place, w.places[key] = len(w.waiting), len(w.waiting)
		w.waiting = append(w.waiting, queuedItem{Waiting{Item: item}, order})
	}
	recipients := &w.waiting[place].For
	*recipients = append(*recipients, make([]byte, member/8+1-len(*recipients))...)
	(*recipients)[member/8] |= 1 << (member % 8)
}

// Span adds the span's run to the snapshot, unless it is there, and holds it until Encode.
func (w *Writer) Span(span codec.Span) Span {
	run, from, gapFrom, gapTo, to := codecPlumbing.Place(span)
	index, known := w.runs[run]
	if !known {
		index, w.runs[run] = len(w.Room.Runs), len(w.Room.Runs)
		whole := run.All().Retain()
		saved := Run{Kind: whole.Kind(), Tick: whole.Tick()}
		saved.Entries, _ = whole.Bytes()
		if holdsMessages(saved.Kind) {
			saved.Channel = whole.Head()[0]
		}
		w.Room.Runs = append(w.Room.Runs, saved)
	}
	return Span{index, from, gapFrom, gapTo, to}
}

func holdsMessages(kind codec.Kind) bool {
	return kind == codec.KindMessages || kind == codec.KindInOrder
}

// Encode ends the snapshot. It may run on any goroutine.
func (w *Writer) Encode() ([]byte, error) {
	slices.SortStableFunc(w.waiting, func(a, b queuedItem) int { return cmp.Compare(a.order, b.order) })
	for _, queued := range w.waiting {
		w.Room.Waiting = append(w.Room.Waiting, queued.Waiting)
	}
	encoded, err := codec.Marshal(&w.Room)
	for run := range w.runs {
		run.Release()
	}
	return encoded, err
}
