package session

import (
	"github.com/tickrelay/tickrelay/backpressure"
	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/delta"
)

// sendState is [Conn.Send] for a relay's unreliable state. Its queue learns the fate of each frame.
func (c *Conn) sendState(f *backpressure.Frame) {
	if receipts := queuePlumbing.Receipts(&c.Queue, f.Span); receipts != nil {
		c.sendPacked(f, receipts)
		return
	}
	var p piece
	c.cut(f, &p)
	c.out.writeFrame(c, &p, 0)
	c.flight.contents.push(content{state: p.span.Retain()})
}

func (c *Conn) sendPacked(f *backpressure.Frame, receipts *delta.Receipts) {
	w, head, least := c.out, f.Span.Head(), receipts.LeastSize(f.Span)
	if least > c.maxEntry() {
		c.sendPackedFragments(f, receipts, least)
		return
	}
	around := overhead(false, false) + len(head)
	room := w.makeRoom(c, around+least, false) - around
	w.lastFrame = len(w.packet)
	var count int
	w.packet, count = receipts.Pack(append(append(w.packet, byte(codec.KindState), 0, 0), head...), f.Span, room)
	w.endFrame(true)

	var sent codec.Span
	sent, f.Span = f.Span.Split(count)
	c.notePacked(sent, receipts)
}

// sendPackedFragments sends the frame's first entry, which takes that many bytes.
func (c *Conn) sendPackedFragments(f *backpressure.Frame, receipts *delta.Receipts, size int) {
	var sent codec.Span
	sent, f.Span = f.Span.Split(1)
	body, _ := receipts.Pack(make([]byte, 0, size), sent, size)
	run := codec.NewTickRun(codec.KindState, 0, sent.Tick())
	defer run.Release()
	codecPlumbing.AppendEncoded(run, body)
	for rest := (backpressure.Frame{Span: run.All()}); rest.Span.Len() > 0; {
		var p piece
		c.cut(&rest, &p)
		c.out.writeFrame(c, &p, 0)
		c.notePacked(sent, receipts)
	}
}

func (c *Conn) notePacked(sent codec.Span, receipts *delta.Receipts) {
	receipts.Sent(sent)
	c.flight.contents.push(content{state: sent.Retain()})
	c.active = true
}
