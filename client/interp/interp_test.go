package interp_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/tickrelay/tickrelay/client/interp"
)

const ms = time.Millisecond

func Example() {
	x := interp.Buffer[float64]{Blend: interp.Lerp[float64], MaxAhead: 100 * time.Millisecond}

	// For each State event: x.Add(interp.TickTime(event.Tick, c.Clock().TickRate), value)
	x.Add(interp.TickTime(60, 60), 0)
	x.Add(interp.TickTime(66, 60), 10)

	// For each frame: x.At(c.Clock().Time - delay)
	for _, millis := range []int{1050, 1150, 5000} {
		fmt.Println(x.At(time.Duration(millis) * time.Millisecond))
	}
	// Output:
	// 5 true
	// 15 true
	// 10 true
}

func wantValues(t *testing.T, b *interp.Buffer[float64], want map[time.Duration]float64) {
	t.Helper()
	for at, value := range want {
		if got, ok := b.At(at); !ok || math.Abs(got-value) > 1e-9 {
			t.Errorf("at %v: got %v, %v, want %v", at, got, ok, value)
		}
	}
}

func TestDeadReckoningIsBoundedAndEndsOnTheLastValue(t *testing.T) {
	b := &interp.Buffer[float64]{Blend: interp.Lerp[float64], MaxAhead: 50 * ms}
	b.Add(100*ms, 0)
	wantValues(t, b, map[time.Duration]float64{0: 0, 120 * ms: 0})
	b.Add(200*ms, 100)
	wantValues(t, b, map[time.Duration]float64{0: 0, 125 * ms: 25, 200 * ms: 100, 250 * ms: 150, 280 * ms: 120, 300 * ms: 100, time.Hour: 100})
	b.MaxAhead = 0
	wantValues(t, b, map[time.Duration]float64{201 * ms: 100})
}

func TestWithoutBlendEachValueHoldsUntilTheNext(t *testing.T) {
	b := &interp.Buffer[float64]{MaxAhead: 50 * ms}
	b.Add(100*ms, 1)
	b.Add(200*ms, 2)
	wantValues(t, b, map[time.Duration]float64{0: 1, 199 * ms: 1, 200 * ms: 2, 220 * ms: 2})
}

func TestAValueRestsThroughALongSilence(t *testing.T) {
	b := &interp.Buffer[float64]{Blend: interp.Lerp[float64], MaxGap: 100 * ms}
	b.Add(0, 0)
	b.Add(time.Minute, 10)
	wantValues(t, b, map[time.Duration]float64{30 * time.Second: 0, time.Minute - 100*ms: 0, time.Minute - 50*ms: 5})
}

func TestSteadyMotionSurvivesLossAndReordering(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	b := &interp.Buffer[float64]{Blend: interp.Lerp[float64]}
	for _, tick := range random.Perm(100) {
		if at := interp.TickTime(uint64(tick), 60); tick%99 == 0 || random.Float64() > 0.3 {
			b.Add(at, -1)
			b.Add(at, at.Seconds())
		}
	}
	for at := time.Duration(0); at < 1650*ms; at += 7 * ms {
		wantValues(t, b, map[time.Duration]float64{at: at.Seconds()})
	}
}

func TestOnlyTheNewestUpdatesAreKept(t *testing.T) {
	b := &interp.Buffer[float64]{Blend: interp.Lerp[float64]}
	for i := range 1000 {
		b.Add(time.Duration(i)*ms, float64(i))
	}
	b.Add(0, 0)
	wantValues(t, b, map[time.Duration]float64{0: 1000 - 128, time.Second: 999})
	b.Reset()
	if value, ok := b.At(time.Second); ok {
		t.Errorf("an empty buffer gave %v", value)
	}
}

func TestTickTime(t *testing.T) {
	const tenYears = 3650 * 24 * time.Hour
	if got := interp.TickTime(uint64(tenYears/time.Second)*240+60, 240); got != tenYears+250*ms {
		t.Errorf("got %v", got)
	}
	if got := interp.TickTime(5, 0); got != 0 {
		t.Errorf("outside a room: got %v", got)
	}
}
