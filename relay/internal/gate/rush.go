package gate

import "github.com/tickrelay/tickrelay/relay/internal/engine"

// answersPerReturn is a reset, a retry, and a few more for the hellos that a client repeats while it waits its turn.
const answersPerReturn = 8

// handshakesPerReturn allows for a client whose first attempt goes unanswered for too long.
const handshakesPerReturn = 2

// rush is what the gate allows beyond its rates, while the clients of restored rooms all come back at once. They
// cannot be told from others, and still prove their addresses first, so that forged hellos cannot use it up.
type rush struct {
	awaited             *engine.Awaited
	granted             int // for so many clients, since the start
	handshakes, answers int // left
}

func (r *rush) takeHandshake() bool { return r.take(&r.handshakes) }
func (r *rush) takeAnswer() bool    { return r.take(&r.answers) }

func (r *rush) take(left *int) bool {
	ever := r.awaited.Ever()
	r.handshakes += (ever - r.granted) * handshakesPerReturn
	r.answers += (ever - r.granted) * answersPerReturn
	r.granted = ever
	if r.awaited.Now() == 0 {
		r.handshakes, r.answers = 0, 0
	}
	if *left == 0 {
		return false
	}
	*left--
	return true
}
