package engine

import (
	"io"
	"time"

	"github.com/tickrelay/tickrelay/internal/session"
	"github.com/tickrelay/tickrelay/relay/internal/transport"
)

// challengeSpacing bounds the challenges to a new address.
const challengeSpacing = 20 * time.Millisecond

// probe is a new route that is not proven yet. Meanwhile everything else goes by the old one.
type probe struct {
	route     transport.Route
	challenge [8]byte
	credit    int // bytes received from it, less bytes sent to it, so that the relay amplifies nothing
	sent      time.Duration
	heard     bool // since the last challenge
}

// newProbe returns nil if there is no randomness for a challenge.
func newProbe(route, old *transport.Route, random io.Reader) *probe {
	p := &probe{route: *route}
	sameFamily := route.Remote.Addr().Is4() == old.Remote.Addr().Is4()
	if !route.Local.IsValid() && sameFamily {
		p.route.Local = old.Local
	}
	if _, err := io.ReadFull(random, p.challenge[:]); err != nil {
		return nil
	}
	return p
}

func (p *probe) hear(from *transport.Route, size int) {
	if from.Local.IsValid() {
		p.route.Local = from.Local
	}
	p.credit += size
	p.heard = true
}

func (p *probe) isDue(now time.Duration) bool {
	return p.heard && p.credit >= session.ChallengeSize && now >= p.sent+challengeSpacing
}

func (p *probe) noteSent(now time.Duration) {
	p.credit -= session.ChallengeSize
	p.heard = false
	p.sent = now
}
