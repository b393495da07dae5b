package datagram

import (
	"bytes"
	"testing"
)

// fill pushes full datagrams, each of one repeated number, until one is dropped.
func fill(q *Queue) (pushed int) {
	for q.Push(bytes.Repeat([]byte{byte(pushed)}, 1200)) {
		pushed++
	}
	return pushed
}

func TestQueueDropsAtItsLimit(t *testing.T) {
	const want = 40
	q := NewQueue(10 * PageSize)
	for range 2 {
		if pushed := fill(q); pushed != want {
			t.Fatalf("%d datagrams fitted, want %d", pushed, want)
		}
		drained := 0
		for datagram := range q.Drain() {
			if !bytes.Equal(datagram, bytes.Repeat([]byte{byte(drained)}, 1200)) {
				t.Fatalf("datagram %d has changed", drained)
			}
			drained++
		}
		if drained != want {
			t.Fatalf("%d of %d came out", drained, want)
		}
	}
}

func TestQueueKeepsNothingWhenItsReaderStops(t *testing.T) {
	q := NewQueue(10 * PageSize)
	fill(q)
	for range q.Drain() {
		fill(q)
		break
	}
	q.Close()
	q.Push(make([]byte, 1200))
	for range q.Drain() {
		t.Fatal("a closed queue holds a datagram")
	}
}
