package room_test

import (
	"bytes"
	"runtime"
	"testing"

	"github.com/tickrelay/tickrelay/room"
)

func datagram(n int) []byte { return bytes.Repeat([]byte{byte(n)}, n*37%1201) }

func TestRingKeepsOrderWhileItWrapsAndGrows(t *testing.T) {
	const count = 50_000
	var ring room.Ring[int]
	go func() {
		for n := 0; n < count; {
			if ok, _ := ring.Push(n, datagram(n), 256<<10); ok {
				n++
			} else {
				runtime.Gosched()
			}
		}
	}()
	for next := 0; next < count; runtime.Gosched() {
		ring.Drain(func(n *int, data []byte) {
			if *n != next || !bytes.Equal(data, datagram(next)) {
				t.Fatalf("got datagram %d of %d bytes, want %d", *n, len(data), next)
			}
			next++
		})
	}
}

func TestRingIsBoundedEvenForEmptyDatagrams(t *testing.T) {
	for _, size := range []int{0, 1200} {
		var ring room.Ring[int]
		taken := 0
		for n := range 10_000 {
			ok, wasEmpty := ring.Push(n, make([]byte, size), 64<<10)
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

func BenchmarkRing(b *testing.B) {
	var ring room.Ring[int]
	data := make([]byte, 44)
	for n := 0; b.Loop(); n++ {
		if ring.Push(n, data, 1<<20); n%128 == 127 {
			ring.Drain(func(*int, []byte) {})
		}
	}
}
