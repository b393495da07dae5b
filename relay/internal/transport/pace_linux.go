package transport

import "time"

// Pace lets a reader of streams pause between its batches as a reader of datagrams does.
type Pace struct{ moderator moderator }

// Record notes a batch of so many reads. now is since any fixed moment in the past.
func (p *Pace) Record(now time.Duration, reads int, prompt bool) {
	p.moderator.record(now, reads, prompt)
}

// Pause returns how long to leave the sockets alone, or zero while traffic is light.
func (p *Pace) Pause(now time.Duration) time.Duration {
	if !p.moderator.loaded() {
		return 0
	}
	return p.moderator.pause(now, 0)
}
