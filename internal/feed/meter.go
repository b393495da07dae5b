package feed

import "sync/atomic"

// chargeStep keeps small and steady loads away from the meter, which all cores share. Less than this is
// part of what any room or session costs.
const chargeStep = 4 << 10

// Meter is the relay's one account of buffered bytes, and its limit.
type Meter struct {
	Used  *atomic.Int64
	Limit int64
}

// Full reports whether the account is over its limit.
func (m Meter) Full() bool { return m.Used.Load() > m.Limit }

// Tight reports whether the last quarter is reached, which is kept for what cannot wait.
func (m Meter) Tight() bool { return m.Used.Load() > m.Limit-m.Limit/4 }

// Charge is what one buffer of changing size has on an account. The zero value has nothing.
type Charge struct{ steps int32 }

// Set brings the charge to the buffer's size, rounded down to 4 KiB.
func (c *Charge) Set(account *atomic.Int64, bytes int) {
	if steps := int32(bytes / chargeStep); steps != c.steps {
		account.Add(int64(steps-c.steps) * chargeStep)
		c.steps = steps
	}
}
