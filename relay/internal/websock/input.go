package websock

import (
	"bytes"
	"sync"
	"sync/atomic"
	"time"
)

var readBuffers = sync.Pool{New: func() any { return new([MaxPart]byte) }}

// input turns a connection's bytes into calls of its receiver. The goroutine in Serve owns it, except
// while its link reads.
type input struct {
	life     *lifetime
	out      *output
	receiver Receiver
	decoder  decoder
	tally    tally
	pongs    []byte // those that the bytes at hand have drawn, for one write
	ended    bool   // nothing more will be read
	status   Status // of the peer's close frame

	opened  time.Time
	heard   atomic.Int64 // as a time since opened
	held    atomic.Pointer[heldInput]
	resumed atomic.Bool
}

// tally is what has been read since the link last cleared it.
type tally struct {
	pieces int
	urgent bool
}

// heldInput is a part that waits, and what was read behind it.
type heldInput struct {
	part piece
	rest []byte
}

func (in *input) hear() { in.heard.Store(int64(time.Since(in.opened))) }

func (in *input) silence() time.Duration {
	if in.held.Load() != nil {
		return 0
	}
	heard := time.Duration(in.heard.Load())
	return time.Since(in.opened) - heard
}

// wantsMore reports whether a link should go on reading.
func (in *input) wantsMore() bool {
	return !in.ended && in.held.Load() == nil && !in.out.owesReplies() && !in.life.over.Load()
}

// consume may overwrite data, and keeps no reference to it.
func (in *input) consume(data []byte) {
	if len(data) > 0 {
		in.hear()
	}
	defer in.sendPongs()
	for len(data) > 0 && !in.ended {
		in.tally.pieces++
		next, rest, broken := in.decoder.next(data)
		if broken != nil {
			in.fail(broken)
			return
		}
		if !in.handle(next) {
			next.data = bytes.Clone(next.data)
			in.held.Store(&heldInput{next, bytes.Clone(rest)})
			return
		}
		data = rest
	}
}

// noteEndOfStream lets what is held have its turn first. The link then meets the end again.
func (in *input) noteEndOfStream() {
	if in.held.Load() == nil {
		in.ended = true
	}
}

func (in *input) handle(p piece) (taken bool) {
	switch p.op {
	case opBinary:
		return in.offer(p)
	case opText:
		if in.isWanted() {
			in.receiver.Text()
		}
	case opPing:
		in.pongs = append(appendHeader(in.pongs, whole(opPong), len(p.data)), p.data...)
	case opPong:
		in.out.notePong()
	case opClose:
		in.answerClose(p.data)
	}
	return true
}

func (in *input) sendPongs() {
	if in.pongs != nil {
		in.out.reply(in.pongs)
		in.pongs = nil
	}
}

func (in *input) isWanted() bool { return !in.life.discarding.Load() && !in.life.over.Load() }

func (in *input) offer(part piece) (taken bool) {
	if !in.isWanted() {
		return true
	}
	verdict := in.receiver.Part(part.data, part.last)
	if verdict == Urgent {
		in.tally.urgent = true
	}
	return verdict != Wait
}

func (in *input) answerClose(payload []byte) {
	status, broken := parseClose(payload)
	if broken != nil {
		in.fail(broken)
		return
	}
	in.status = status
	in.ended = true
	in.sendPongs()
	in.out.close(payload)
}

func (in *input) fail(broken *violation) {
	in.ended = true
	in.sendPongs()
	if broken != unreadable {
		in.out.close(closePayload(broken.status, broken.text))
	}
}

// awaitReadiness waits until the link may read, and reports false if it never will.
func (in *input) awaitReadiness() bool {
	for in.held.Load() != nil {
		if !in.life.await(in.mayOfferAgain) {
			return false
		}
		in.offerHeld()
	}
	return !in.ended && in.life.await(func() bool { return !in.out.owesReplies() })
}

func (in *input) mayOfferAgain() bool { return in.resumed.Swap(false) || in.life.discarding.Load() }

func (in *input) offerHeld() {
	held := in.held.Load()
	if !in.offer(held.part) {
		return
	}
	in.hear()
	in.held.Store(nil)
	in.consume(held.rest)
}
