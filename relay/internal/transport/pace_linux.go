package transport

import "time"

const (
	// streamPause is the most that an urgent message waits on a transport that cannot tell it apart unread.
	streamPause = 2 * time.Millisecond
	// promptHold is how long such a message keeps the pauses short.
	promptHold = time.Second
)

// Pace tells a reader of streams how long to pause between its batches.
type Pace struct {
	reads       stream
	promptUntil time.Duration
}

// Record notes a batch of so many reads. now is since any fixed moment in the past.
func (p *Pace) Record(now time.Duration, reads int, prompt bool) {
	p.reads.record(now, reads)
	if prompt {
		p.promptUntil = now + promptHold
	}
}

// Pause returns how long to leave the sockets alone, or zero while traffic is light.
func (p *Pace) Pause(now time.Duration) time.Duration {
	switch {
	case !p.reads.dense():
		return 0
	case now < p.promptUntil:
		return shortPause
	}
	return streamPause
}
