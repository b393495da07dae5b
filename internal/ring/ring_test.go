package ring_test

import (
	"bytes"
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/tickrelay/tickrelay/internal/ring"
)

func datagram(n int) []byte { return bytes.Repeat([]byte{byte(n)}, n*37%1201) }

func TestRingKeepsOrderWhileItWrapsGrowsAndIsDrainedInParts(t *testing.T) {
	const count = 50_000
	var r ring.Ring[int]
	go func() {
		for n := 0; n < count; {
			if ok, _ := r.Push(n, datagram(n), 256<<10); ok {
				n++
			} else {
				runtime.Gosched()
			}
		}
	}()
	for next := 0; next < count; runtime.Gosched() {
		r.Drain(func(n *int, data []byte) bool {
			if *n != next || !bytes.Equal(data, datagram(next)) {
				t.Fatalf("got datagram %d of %d bytes, want %d", *n, len(data), next)
			}
			next++
			return next%97 != 0
		})
	}
}

func TestRingIsBoundedEvenForEmptyDatagrams(t *testing.T) {
	for _, size := range []int{0, 1200} {
		var r ring.Ring[int]
		taken := 0
		for n := range 10_000 {
			ok, wasEmpty := r.Push(n, make([]byte, size), 64<<10)
			if ok {
				taken++
			}
			if wasEmpty != (n == 0) {
				t.Fatalf("push %d: wasEmpty is %v", n, wasEmpty)
			}
		}
		if most := 64<<10/(size+64) + 1; taken > most || taken < most/2 {
			t.Errorf("took %d datagrams of %d bytes", taken, size)
		}
	}
}

func TestRingChargesForWhatWaits(t *testing.T) {
	const count, cost = 1000, 1024 + 64
	r := ring.Ring[int]{Account: new(atomic.Int64)}
	expect := func(datagrams int64) {
		t.Helper()
		if charged := r.Account.Load(); charged > datagrams*cost || charged <= datagrams*cost-4<<10 {
			t.Fatalf("%d datagrams wait, and %d bytes are charged", datagrams, charged)
		}
	}
	for n := range count {
		r.Push(n, make([]byte, 1024), 8<<20)
	}
	expect(count)
	r.Drain(func(n *int, _ []byte) bool { return *n < 599 })
	expect(count - 600)
	r.Drain(func(*int, []byte) bool { return true })
	expect(0)
}

func BenchmarkRing(b *testing.B) {
	var r ring.Ring[int]
	data := make([]byte, 44)
	for n := 0; b.Loop(); n++ {
		if r.Push(n, data, 1<<20); n%128 == 127 {
			r.Drain(func(*int, []byte) bool { return true })
		}
	}
}
