package backpressure

import "time"

// Rate is a sustained amount a second, and the burst that may be taken at once.
type Rate struct {
	PerSecond, Burst float64
}

// Quota is a token bucket. The zero value is full. It holds no [Rate], so that many can share one.
type Quota struct {
	used float64
	at   time.Duration
}

// Open reports whether anything is left. One charge may overdraw the quota, so that a thing larger
// than the burst still passes, and is paid for afterwards.
func (q *Quota) Open(now time.Duration, rate Rate) bool {
	if now > q.at {
		q.used = max(0, q.used-amountIn(now-q.at, rate.PerSecond))
		q.at = now
	}
	return q.used < rate.Burst
}

// Charge takes amount from the quota. A negative amount gives it back.
func (q *Quota) Charge(amount int) { q.used = max(0, q.used+float64(amount)) }

// Take charges amount if the quota is open, and reports whether it was.
func (q *Quota) Take(now time.Duration, rate Rate, amount int) bool {
	open := q.Open(now, rate)
	if open {
		q.Charge(amount)
	}
	return open
}

// amountIn returns what a rate comes to in a span of time. It is on the path of every packet, and so
// avoids the divisions of [time.Duration.Seconds].
func amountIn(span time.Duration, perSecond float64) float64 {
	const secondsPerNanosecond = 1e-9
	return perSecond * float64(span) * secondsPerNanosecond
}
