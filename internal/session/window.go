package session

import "math/bits"

// windowSize is less than the protocol allows, which saves each session 128 bytes.
const windowSize = ReplayWindow / 2

// window remembers which of the latest packet numbers were seen.
type window struct {
	next uint64 // one above the highest
	bits [windowSize / 64]uint64
}

func (w *window) has(n uint64) bool { return w.bits[n/64%uint64(len(w.bits))]>>(n%64)&1 != 0 }

func (w *window) fresh(n uint64) bool {
	return n >= w.next || w.next-n <= windowSize && !w.has(n)
}

// add records a number that is fresh.
func (w *window) add(n uint64) {
	if n >= w.next+windowSize {
		clear(w.bits[:])
		w.next = n
	}
	for ; w.next <= n; w.next++ {
		w.bits[w.next/64%uint64(len(w.bits))] &^= 1 << (w.next % 64)
	}
	w.bits[n/64%uint64(len(w.bits))] |= 1 << (n % 64)
}

// runBelow counts the numbers from end-1 down to floor that are all seen, or all not.
func (w *window) runBelow(end, floor uint64, seen bool) uint64 {
	at := end
	for at > floor {
		top := (at - 1) % 64
		word := w.bits[(at-1)/64%uint64(len(w.bits))] << (63 - top)
		if seen {
			word = ^word
		}
		run := min(uint64(bits.LeadingZeros64(word)), top+1, at-floor)
		if at -= run; run <= top {
			break
		}
	}
	return end - at
}
