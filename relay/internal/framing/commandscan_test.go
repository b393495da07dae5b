package framing

import (
	"bytes"
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/vmihailenco/msgpack/v5"
)

func packed(tb testing.TB, value any) []byte {
	tb.Helper()
	encoded, err := msgpack.Marshal(value)
	if err != nil {
		tb.Fatal(err)
	}
	return encoded
}

var frequentCommands = []map[string]any{
	{"op": "ack", "seq": 70_000},
	{"op": "ping", "id": int32(7), "data": []byte{}},
	{"op": "send", "data": make([]byte, 300), "mode": 3, "channel": 255, "to": 3, "group": 9, "urgent": true},
	{"op": "state", "key": uint64(math.MaxUint32), "data": []byte("x"), "origin": 0, "options": map[string]any{"group": 3, "keep": true, "claimable": false}},
}

// wantAgreement holds the scanner to the decoder, and checks that a command before the message is left alone.
func wantAgreement(tb testing.TB, message []byte) {
	tb.Helper()
	earlier := []command{{Op: opClose}}
	decoded, wantErr := decodeCommands(message)
	want := append(slices.Clone(earlier), decoded...)
	got, err := appendCommands(slices.Grow(earlier, 2), message)
	if !reflect.DeepEqual(err, wantErr) || !reflect.DeepEqual(got, want) {
		tb.Fatalf("%.200x gives\n%+v, %v; want\n%+v, %v", message, got[:min(len(got), 4)], err, want[:min(len(want), 4)], wantErr)
	}
}

func FuzzScannerAgreesWithDecoder(f *testing.F) {
	f.Add(packed(f, frequentCommands))
	for _, c := range frequentCommands {
		f.Add(packed(f, []any{c}))
	}
	f.Add(packed(f, []any{map[string]any{"op": "send", "to": 4, "members": []int{1, 300}}}))
	f.Add([]byte("\xdc\x00\x01\xde\x00\x02\xa2op\xa3ack\xa3seq\xd0\x01"))
	f.Fuzz(func(t *testing.T, message []byte) { wantAgreement(t, message) })
}

// Mutated bytes seldom spell a second key, so this tries whole fields, repeated and at the edges of their ranges.
func TestScannerAgreesWithDecoderOnAnyFields(t *testing.T) {
	var numbers []any
	for _, edge := range []int64{0, 3, 5, math.MaxInt8, math.MaxUint8, math.MaxUint16, math.MaxInt32, math.MaxUint32, math.MaxInt64} {
		for _, n := range []int64{edge, edge + 1} {
			numbers = append(numbers, int(n), int8(n), int16(n), int32(n), n, uint64(n))
		}
	}
	flags := []any{true, false}
	values := map[string][]any{
		"op": {"ack", "send", "state", "ping", "close", "join", ""}, "data": {[]byte{}, []byte("ab"), make([]byte, 256), "text"},
		"members": {[]int{}, []int{1}, []int{2, 3}, []int{-1}, []int64{math.MaxInt32}, []int64{math.MaxInt32 + 1}}, "urgent": flags,
		"options": {map[string]any{}, map[string]any{"keep": true}, map[string]any{"claimable": true}, map[string]any{"keep": 1},
			map[string]any{"group": math.MaxUint16}, map[string]any{"group": math.MaxUint16 + 1}, map[string]any{"other": 1}},
		"seq": numbers, "id": numbers, "mode": numbers, "channel": numbers, "to": numbers, "group": numbers, "key": numbers,
		"origin": numbers, "member": numbers, "other": flags,
	}
	for key, choices := range values {
		var fields [][]byte
		for _, value := range append([]any{nil, 1.0}, choices...) {
			fields = append(fields, slices.Concat(packed(t, key), packed(t, value)))
		}
		for _, field := range fields {
			wantAgreement(t, slices.Concat([]byte("\x91\x82\xa2op\xa4send"), field))
			for _, again := range fields {
				wantAgreement(t, slices.Concat([]byte("\x91\x83\xa2op\xa5state"), field, again))
			}
		}
	}
}

func TestScannerAgreesWithDecoderAtTheLimits(t *testing.T) {
	whole := packed(t, frequentCommands)
	for size := range whole {
		wantAgreement(t, whole[:size])
	}
	wantAgreement(t, append(bytes.Clone(whole), 0))
	for _, count := range []int{0, maxCommands, maxCommands + 1} {
		wantAgreement(t, packed(t, slices.Repeat(frequentCommands[:1], count)))
	}
	for _, count := range []int{1, 2, 3, 4} {
		crowd := map[string]any{"op": "send", "members": make([]int, 20_000)}
		wantAgreement(t, packed(t, slices.Repeat([]any{crowd}, count)))
	}
}

func TestFrequentCommandsAllocateNothing(t *testing.T) {
	message := packed(t, frequentCommands)
	room := make([]command, 0, len(frequentCommands))
	allocations := testing.AllocsPerRun(10, func() {
		if commands, err := appendCommands(room, message); err != nil || len(commands) != len(frequentCommands) {
			t.Fatalf("%d commands: %v", len(commands), err)
		}
	})
	if allocations > 0 {
		t.Fatalf("%v allocations", allocations)
	}
}
