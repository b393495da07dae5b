package datagram

import (
	"bytes"
	"testing"
)

type account struct{ used, limit int }

func (a *account) Reserve(n int) bool {
	if a.used+n > a.limit {
		return false
	}
	a.used += n
	return true
}

func (a *account) Release(n int) { a.used -= n }

// fill pushes full datagrams, each of one repeated number, until one is dropped.
func fill(q *Queue) (pushed int) {
	for q.Push(bytes.Repeat([]byte{byte(pushed)}, 1200)) {
		pushed++
	}
	return pushed
}

func TestQueueDropsAtItsLimitOrWhenTheAccountRefuses(t *testing.T) {
	for pagesInAccount, want := range map[int]int{0: 4, 2: 12, 100: 40} {
		a := &account{limit: pagesInAccount * PageSize}
		q := NewQueue(10*PageSize, a)
		for range 2 {
			if pushed := fill(q); pushed != want || a.used != (want/4-1)*PageSize {
				t.Fatalf("%d datagrams fitted for %d bytes, want %d", pushed, a.used, want)
			}
			drained := 0
			for datagram := range q.Drain() {
				if !bytes.Equal(datagram, bytes.Repeat([]byte{byte(drained)}, 1200)) {
					t.Fatalf("datagram %d has changed", drained)
				}
				drained++
			}
			if drained != want || a.used != 0 {
				t.Fatalf("%d of %d came out, and %d bytes stay charged", drained, want, a.used)
			}
		}
	}
}

func TestQueueGivesEverythingBackWhenItsReaderStops(t *testing.T) {
	a := &account{limit: 1 << 20}
	q := NewQueue(10*PageSize, a)
	fill(q)
	for range q.Drain() {
		fill(q)
		break
	}
	q.Close()
	for range 20 {
		q.Push(make([]byte, 1200))
	}
	if a.used != 0 {
		t.Errorf("%d bytes stay charged", a.used)
	}
}
