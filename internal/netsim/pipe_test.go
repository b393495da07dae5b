package netsim

import (
	"math"
	"math/bits"
	"slices"
	"strings"
	"testing"
	"time"
)

const ms = time.Millisecond

type arrival struct {
	at      time.Duration
	number  int
	flipped int
}

// carry pushes count zeroed datagrams, one each gap, and returns what comes out.
func carry(c Conditions, seed uint64, count, size int, gap time.Duration) (arrivals []arrival) {
	p := NewPipe[int](c, seed)
	popUntil := func(now time.Duration) {
		for due, ok := p.Next(); ok && due <= now; due, ok = p.Next() {
			number, data, _ := p.Pop(due)
			a := arrival{at: due, number: number}
			for _, b := range data {
				a.flipped += bits.OnesCount8(b)
			}
			arrivals = append(arrivals, a)
		}
	}
	for i := range count {
		p.Push(time.Duration(i)*gap, i, make([]byte, size))
		popUntil(time.Duration(i) * gap)
	}
	popUntil(math.MaxInt64)
	return arrivals
}

func TestCleanLinkKeepsOrder(t *testing.T) {
	got := carry(Conditions{Delay: 5 * ms}, 1, 1000, 8, 0)
	if len(got) != 1000 {
		t.Fatalf("%d arrived", len(got))
	}
	for i, a := range got {
		if a != (arrival{at: 5 * ms, number: i}) {
			t.Fatalf("arrival %d is %+v", i, a)
		}
	}
}

func TestChances(t *testing.T) {
	const count = 20_000
	run := func(c Conditions) []arrival { return carry(c, 1, count, 8, ms) }
	var flipped, heldBack int
	for _, a := range run(Conditions{Corrupt: 0.1, Reorder: 0.1}) {
		flipped += a.flipped
		if a.at > time.Duration(a.number)*ms {
			heldBack++
		}
	}
	for name, got := range map[string]int{
		"lost":       count - len(run(Conditions{Loss: 0.1})),
		"duplicated": len(run(Conditions{Duplicate: 0.1})) - count,
		"corrupted":  flipped,
		"held back":  heldBack,
	} {
		if got < 1800 || got > 2200 {
			t.Errorf("%d %s, want about 2000", got, name)
		}
	}
}

func TestJitterStaysInRangeAndReorders(t *testing.T) {
	got := carry(Conditions{Delay: 20 * ms, Jitter: 10 * ms}, 1, 1000, 8, ms)
	for _, a := range got {
		if took := a.at - time.Duration(a.number)*ms; took < 20*ms || took > 30*ms {
			t.Fatalf("took %v", took)
		}
	}
	if slices.IsSortedFunc(got, func(a, b arrival) int { return a.number - b.number }) {
		t.Error("nothing was reordered")
	}
}

func TestBottleneckPacesAndDropsTheTail(t *testing.T) {
	for _, tc := range []struct{ bandwidth, buffer, want int }{{100_000, 5500, 5}, {102_500, 0, 20}, {1000, 0, 4}, {1000, 1, 1}} {
		got := carry(Conditions{Bandwidth: tc.bandwidth, Buffer: tc.buffer}, 1, 100, 1000-headerBytes, 0)
		if len(got) != tc.want {
			t.Errorf("%+v: %d arrived", tc, len(got))
		}
		for i, a := range got {
			if want := time.Duration(i+1) * (1000 * time.Second / time.Duration(tc.bandwidth)); a.at != want || a.number != i {
				t.Errorf("%+v: got %+v, want number %d at %v", tc, a, i, want)
			}
		}
	}
}

func TestPresetsReplayFromTheSeed(t *testing.T) {
	_, unknown := Preset("dialup")
	for _, name := range []string{"lan", "wifi", "4g", "3g", "awful"} {
		c, err := Preset(name)
		if err != nil || c.Validate() != nil || !strings.Contains(unknown.Error(), name) {
			t.Fatalf("%s: %v, %v, %v", name, err, c.Validate(), unknown)
		}
		run := func(seed uint64) []arrival { return carry(c, seed, 500, 50, ms) }
		if !slices.Equal(run(1), run(1)) || c.Jitter > 0 && slices.Equal(run(1), run(2)) {
			t.Errorf("%s does not follow the seed", name)
		}
	}
}

func TestValidateNamesTheField(t *testing.T) {
	for field, c := range map[string]Conditions{
		"loss": {Loss: math.NaN()}, "duplicate": {Duplicate: 1.1}, "reorder": {Reorder: -1}, "corrupt": {Corrupt: 2},
		"delay": {Delay: -1}, "jitter": {Jitter: time.Hour}, "bandwidth": {Bandwidth: -1}, "buffer": {Buffer: -1},
	} {
		if err := c.Validate(); err == nil || !strings.HasPrefix(err.Error(), field) {
			t.Errorf("%s: %v", field, err)
		}
	}
}

func TestPushCopiesAndSparesTheLentDatagram(t *testing.T) {
	p := NewPipe[int](Conditions{Delay: ms}, 1)
	data := []byte("first")
	p.Push(0, 0, data)
	clear(data)
	if _, _, ok := p.Pop(ms - 1); ok {
		t.Fatal("arrived early")
	}
	_, got, _ := p.Pop(ms)
	p.Push(ms, 0, []byte("other"))
	if string(got) != "first" {
		t.Fatalf("got %q", got)
	}
}

func TestBlackoutSparesWhatIsUnderWay(t *testing.T) {
	p := NewPipe[string](Conditions{Delay: ms}, 1)
	p.Push(0, "before", nil)
	p.Set(Conditions{Loss: 1})
	p.Push(0, "during", nil)
	if tag, _, _ := p.Pop(ms); tag != "before" {
		t.Errorf("got %q", tag)
	}
	if _, ok := p.Next(); ok {
		t.Error("a datagram survived the blackout")
	}
}

func TestPipeIsBounded(t *testing.T) {
	if got := len(carry(Conditions{Delay: ms}, 1, maxHeld+10, 1, 0)); got != maxHeld {
		t.Errorf("held %d", got)
	}
}

func TestSteadyTrafficAllocatesNothing(t *testing.T) {
	p, data := NewPipe[int](Conditions{}, 1), make([]byte, 100)
	if n := testing.AllocsPerRun(1000, func() { p.Push(0, 0, data); p.Pop(0) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkPipe(b *testing.B) {
	p, data := NewPipe[int](Conditions{Delay: 50 * ms, Jitter: 10 * ms, Loss: 0.1}, 1), make([]byte, 200)
	for now := time.Duration(0); b.Loop(); now += ms {
		p.Push(now, 0, data)
		for ok := true; ok; {
			_, _, ok = p.Pop(now)
		}
	}
}
