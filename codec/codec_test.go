package codec_test

import (
	"bytes"
	"errors"
	"reflect"
	"runtime"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tickrelay/tickrelay/codec"
)

func entriesOf(span codec.Span) []byte { return slices.Concat(span.Bytes()) }

func TestMessagesRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sent := codec.Message{Data: rapid.SliceOfN(rapid.Byte(), 1, 300).Draw(t, "data"), Urgent: rapid.Bool().Draw(t, "urgent")}
		switch sent.To.Audience = codec.Audience(rapid.IntRange(0, 5).Draw(t, "audience")); sent.To.Audience {
		case codec.InGroup:
			sent.To.Group = codec.Group(rapid.Uint16().Draw(t, "group"))
		case codec.Listed, codec.AllExcept:
			for _, id := range rapid.SliceOfN(rapid.Uint32Max(1<<31-1), 1, 256).Draw(t, "members") {
				sent.To.Members = append(sent.To.Members, codec.MemberID(id))
			}
		}
		run := codec.NewRun(codec.KindMessages, 0)
		defer run.Release()
		run.AppendMessage(&sent)
		var got codec.Message
		if rest, err := got.Parse(entriesOf(run.All())); err != nil || len(rest) > 0 || !reflect.DeepEqual(got, sent) {
			t.Fatalf("got %+v, %v", got, err)
		}
	})
}

func TestSpansCutAtEntriesAndLeaveOutTheirGap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sizes := rapid.SliceOfN(rapid.IntRange(0, 2000), 1, 40).Draw(t, "sizes")
		from := rapid.IntRange(0, len(sizes)).Draw(t, "from")
		to := rapid.IntRange(from, len(sizes)).Draw(t, "to")
		run := codec.NewTickRun(codec.KindMessages, 0, 0)
		defer run.Release()
		var want, got []codec.MemberID
		for i, size := range sizes {
			if run.AppendDelivery(codec.MemberID(i), make([]byte, size)); i < from || i >= to {
				want = append(want, codec.MemberID(i))
			}
		}
		room := rapid.IntRange(2010, 5000).Draw(t, "room")
		for rest := run.Without(from, to); rest.Len() > 0; {
			n := rest.Fit(room)
			if n < rest.Len() {
				if more, _ := rest.Split(n + 1); more.Size() <= room {
					t.Fatalf("another entry would have fitted")
				}
			}
			var first codec.Span
			if first, rest = rest.Split(n); first.Size() > room || first.Len() != n {
				t.Fatalf("%d entries of %d bytes, for room of %d", first.Len(), first.Size(), room)
			}
			for i, b := 0, entriesOf(first); len(b) > 0; i++ {
				sender, data, after, err := codec.ParseDelivery(b)
				if err != nil || len(data) != sizes[sender] || first.Sender(i) != sender {
					t.Fatalf("entry of %d: %d bytes, %v", sender, len(data), err)
				}
				got, b = append(got, sender), after
			}
		}
		if !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

func TestUnmarshalRefusesHostileBytesCheaply(t *testing.T) {
	for name, b := range map[string][]byte{
		"empty":           {},
		"huge array":      {0xdd, 0x7f, 0xff, 0xff, 0xff, 1, 2, 3},
		"huge map":        {0xdf, 0x00, 0xff, 0xff, 0xff, 1, 2, 3},
		"huge binary":     {0xc6, 0x04, 0, 0, 0, 1},
		"deep":            append(bytes.Repeat([]byte{0x91}, 100_000), 0),
		"many values":     append([]byte{0xdd, 0, 2, 0, 0}, make([]byte, 1<<17)...),
		"trailing":        {1, 2},
		"unhashable key":  {0x81, 0x90, 1},
		"cut short":       {0xcb, 1, 2},
		"unassigned code": {0xc1},
	} {
		var before, after runtime.MemStats
		var v any
		runtime.ReadMemStats(&before)
		err := codec.Unmarshal(b, &v)
		if runtime.ReadMemStats(&after); err == nil || after.TotalAlloc-before.TotalAlloc > 1<<20 {
			t.Errorf("%s: got %v, after allocating %d bytes", name, err, after.TotalAlloc-before.TotalAlloc)
		}
	}
	// The library panics on this.
	if err := codec.Unmarshal([]byte("\x81\xa1T\xc0"), new(struct{ T time.Time })); err == nil {
		t.Error("nil was taken for a time")
	}
}

func TestControlToleratesWhatLaterVersionsAdd(t *testing.T) {
	encoded, err := codec.Marshal(map[string]any{"op": "left", "reason": "eclipse", "later": []any{1, map[string]any{"x": 2.5}}})
	var got codec.Control
	if err = errors.Join(err, codec.Unmarshal(encoded, &got)); err != nil || got.Op != codec.OpLeft || !errors.Is(got.Err(), codec.Reason("eclipse")) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func FuzzUnmarshal(f *testing.F) {
	join := codec.Control{Op: codec.OpJoin, Room: "a", Options: &codec.RoomOptions{Properties: codec.Properties{"k": "v"}}, Groups: []codec.Group{1}}
	f.Add(entriesOf(join.Run().All()))
	f.Fuzz(func(t *testing.T, b []byte) {
		_ = codec.Unmarshal(b, new(any)) // it must only not panic
		var first, second codec.Control
		if codec.Unmarshal(b, &first) != nil {
			return
		}
		encoded := entriesOf(first.Run().All())
		if err := codec.Unmarshal(encoded, &second); err != nil || second.Op != first.Op || second.ID != first.ID {
			t.Errorf("%+v came back as %+v, %v", first, second, err)
		}
	})
}

// FuzzEntries checks that whatever parses encodes to something that parses the same.
func FuzzEntries(f *testing.F) {
	f.Add([]byte{8, 1, 3, 0x1f, 2, 5, 9, 'h', 'i'})
	f.Add([]byte{5, 8, 2, 1, 2, 'x'})
	f.Fuzz(func(t *testing.T, b []byte) {
		var state, stateAgain codec.State
		if _, err := state.Parse(b); err == nil {
			run := codec.NewRun(codec.KindState, 0)
			run.AppendState(&state)
			if _, err := stateAgain.Parse(entriesOf(run.All())); err != nil || !reflect.DeepEqual(state, stateAgain) {
				t.Errorf("%+v came back as %+v, %v", state, stateAgain, err)
			}
		}
		var message, messageAgain codec.Message
		if _, err := message.Parse(b); err == nil {
			run := codec.NewRun(codec.KindMessages, 0)
			run.AppendMessage(&message)
			if _, err := messageAgain.Parse(entriesOf(run.All())); err != nil || !reflect.DeepEqual(message, messageAgain) {
				t.Errorf("%+v came back as %+v, %v", message, messageAgain, err)
			}
		}
		if _, data, rest, err := codec.ParseDelivery(b); err == nil && len(data)+len(rest)+2 > len(b) {
			t.Errorf("%d and %d bytes out of %d", len(data), len(rest), len(b))
		}
		if _, cost, _, err := codec.ParseCredit(b); err == nil && cost < 0 {
			t.Errorf("a credit of %d", cost)
		}
	})
}
