package framing

import (
	"bytes"
	"math"

	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"github.com/tickrelay/tickrelay/codec"
)

const (
	// maxTranscoded is what a transcoder keeps at once: more than one slice of a tick makes.
	maxTranscoded = 1 << 20
	// notAValue is the tick of writing of every event but a state value.
	notAValue = math.MaxUint64
)

// Transcoder turns each run into events once, for all the clients that one worker flushes together. The
// zero value is ready. It holds the runs that it has seen until [Transcoder.Release].
type Transcoder struct {
	known   map[*codec.Run]int // indexes in runs
	runs    []transcript
	events  []event
	bytes   []byte
	scratch codec.State
	frame   frame // the one that is being put together
}

// transcript is a run as events.
type transcript struct {
	first  int    // in the transcoder's events
	oldest uint64 // the earliest tick at which one of its values was written

	// These describe a control message.
	op     codec.Op       // only if a link acts on it
	leaver codec.MemberID // with member_left
}

type event struct {
	from, to uint32         // in the transcoder's bytes
	member   codec.MemberID // the sender or the owner; 0 for a removal
	written  uint64
}

// Release lets go of the runs.
func (t *Transcoder) Release() {
	if len(t.runs) == 0 {
		return
	}
	t.forget()
	if cap(t.bytes) > 2*maxTranscoded {
		*t = Transcoder{}
	}
}

func (t *Transcoder) forget() {
	for run := range t.known {
		run.Release()
	}
	clear(t.known)
	t.runs, t.events, t.bytes = t.runs[:0], t.events[:0], t.bytes[:0]
}

// of returns the transcript of the span's whole run, which is valid until the next call.
func (t *Transcoder) of(span codec.Span, reliable bool) *transcript {
	run, _, _, _, _ := codecPlumbing.Place(span)
	if i, found := t.known[run]; found {
		return &t.runs[i]
	}
	if len(t.bytes) > maxTranscoded {
		t.forget()
	}
	if t.known == nil {
		t.known = map[*codec.Run]int{}
	}
	t.known[run] = len(t.runs)
	t.runs = append(t.runs, transcript{first: len(t.events), oldest: notAValue})
	added, whole := &t.runs[len(t.runs)-1], run.All().Retain()
	switch whole.Kind() {
	case codec.KindControl:
		t.addControl(whole, added)
	case codec.KindState:
		t.addState(whole, added)
	default:
		t.addMessages(whole, reliable)
	}
	return added
}

// The relay has encoded the runs itself, so the functions that parse them meet no errors.

func (t *Transcoder) addMessages(whole codec.Span, reliable bool) {
	for rest, _ := whole.Bytes(); len(rest) > 0; {
		var from codec.MemberID
		var data []byte
		from, data, rest, _ = codec.ParseDelivery(rest)
		t.add(append(appendMessageHead(t.bytes, whole, reliable, from, len(data)), data...), from, notAValue)
	}
}

func (t *Transcoder) addState(whole codec.Span, into *transcript) {
	var s codec.State
	for rest, _ := whole.Bytes(); len(rest) > 0; {
		rest, _ = s.Parse(rest)
		if s.Removed {
			t.add(appendRemoval(t.bytes, &s), 0, notAValue)
			continue
		}
		written := whole.Tick() - s.Age
		into.oldest = min(into.oldest, written)
		t.add(appendState(t.bytes, &s, written), s.Owner, written)
	}
}

// addControl copies most control messages as they are.
func (t *Transcoder) addControl(whole codec.Span, into *transcript) {
	encoded, _ := whole.Bytes()
	into.op = notableOp(encoded)
	switch into.op {
	case codec.OpMemberLeft:
		into.leaver = decodeControl(encoded).Member
	case codec.OpHostChanged:
		c := decodeControl(encoded)
		c.Member = c.Host
		encoded = mustMarshal(c)
	case codec.OpRedirect:
		c := decodeControl(encoded)
		c.Reason, c.Detail = codec.Redirected, "to "+c.Address
		encoded = mustMarshal(c)
	}
	t.add(append(t.bytes, encoded...), 0, notAValue)
}

// add takes the transcoder's bytes with one more event at their end.
func (t *Transcoder) add(extended []byte, member codec.MemberID, written uint64) {
	t.events = append(t.events, event{uint32(len(t.bytes)), uint32(len(extended)), member, written})
	t.bytes = extended
}

// eventAt returns event i of a span of the transcript's run.
func (t *Transcoder) eventAt(of *transcript, span codec.Span, i int) *event {
	_, from, gapFrom, gapTo, _ := codecPlumbing.Place(span)
	at := from + i
	if at >= gapFrom {
		at += gapTo - gapFrom
	}
	return &t.events[of.first+at]
}

// appendSpan copies the events of a span of the transcript's run.
func (t *Transcoder) appendSpan(b []byte, of *transcript, span codec.Span) []byte {
	_, from, gapFrom, gapTo, to := codecPlumbing.Place(span)
	events := t.events[of.first:]
	return t.appendEvents(t.appendEvents(b, events[from:gapFrom]), events[gapTo:to])
}

func (t *Transcoder) appendEvents(b []byte, events []event) []byte {
	if len(events) == 0 {
		return b
	}
	return append(b, t.bytes[events[0].from:events[len(events)-1].to]...)
}

var notableOps = [...]codec.Op{
	codec.OpReply, codec.OpJoined, codec.OpSynced, codec.OpMemberLeft, codec.OpHostChanged, codec.OpRedirect,
}

// notableOp returns a control message's op if it is one of those, and else "". The op is the first field,
// and no message of the relay's has so many that its map takes a longer header.
func notableOp(encoded []byte) codec.Op {
	rest, found := bytes.CutPrefix(encoded[1:], []byte("\xa2op"))
	if !found || !msgpcode.IsFixedString(rest[0]) {
		return ""
	}
	name := rest[1:][:rest[0]&msgpcode.FixedStrMask]
	for _, op := range notableOps {
		if string(name) == string(op) {
			return op
		}
	}
	return ""
}

func decodeControl(encoded []byte) *codec.Control {
	c := new(codec.Control)
	_ = codec.Unmarshal(encoded, c)
	return c
}
