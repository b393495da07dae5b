package framing

import "github.com/tickrelay/tickrelay/codec"

// piece is a span that a resume must send again. It is held for that.
type piece struct {
	span     codec.Span
	reliable bool
}

// frame is the events of one frame, on their way from a link to its wire.
type frame struct {
	events []byte
	count  int
	pieces []piece // all but its unreliable messages
}

func (f *frame) reset() {
	clear(f.pieces)
	f.events, f.count, f.pieces = f.events[:0], 0, f.pieces[:0]
}

// add appends a span's events.
func (f *frame) add(t *Transcoder, of *transcript, span codec.Span) {
	f.events = t.appendSpan(f.events, of, span)
	f.count += span.Len()
}

func (f *frame) keep(span codec.Span, reliable bool) {
	f.pieces = append(f.pieces, piece{span.Retain(), reliable})
}
