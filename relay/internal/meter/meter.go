// Package meter holds a relay's one account of buffered bytes, and its counters.
package meter

import "sync/atomic"

// Meter is the account of every buffer that a peer can make grow. It is safe for concurrent use.
type Meter struct {
	limit int64
	used  atomic.Int64
}

// New returns an empty account with a limit in bytes.
func New(limit int) *Meter { return &Meter{limit: int64(limit)} }

// Reserve charges n bytes that are about to be allocated. If they would pass the limit, it charges
// nothing and returns false.
func (m *Meter) Reserve(n int) bool {
	for {
		used := m.used.Load()
		if int64(n) > m.limit-used {
			return false
		}
		if m.used.CompareAndSwap(used, used+int64(n)) {
			return true
		}
	}
}

// Charge adds bytes that cannot be refused, even beyond the limit.
func (m *Meter) Charge(n int) { m.used.Add(int64(n)) }

// Release gives back bytes that were reserved or charged.
func (m *Meter) Release(n int) { m.used.Add(-int64(n)) }

// Used returns the bytes that are charged.
func (m *Meter) Used() int { return int(m.used.Load()) }

// Limit returns the bytes that may be reserved in all.
func (m *Meter) Limit() int { return int(m.limit) }

// Full reports whether nothing more can be reserved.
func (m *Meter) Full() bool { return m.used.Load() >= m.limit }

// HalfFull reports whether what merely makes things faster should stop growing.
func (m *Meter) HalfFull() bool { return m.used.Load() >= m.limit/2 }

// Account returns the count itself, for packages below the relay that charge it directly.
func (m *Meter) Account() *atomic.Int64 { return &m.used }
