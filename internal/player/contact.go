package player

import "time"

// contact is when the relay was last in touch, moved forward by the time for which the client's own process
// has stood still since: a breakpoint says nothing against the relay or the path.
type contact struct {
	heard    time.Duration // any packet
	answered time.Duration // a packet which shows that the relay hears the client too
}

// excusePause must come before the flush sends its ping, whose lateness is the pause.
func (p *Player) excusePause(now time.Duration) {
	pause := max(0, now-p.pings.due)
	p.contact.heard = min(now, p.contact.heard+pause)
	p.contact.answered = min(now, p.contact.answered+pause)
}
