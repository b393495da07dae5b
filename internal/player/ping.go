package player

import (
	"slices"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/session"
)

const (
	keepalive = time.Second
	// A keepalive may go this much early, to ride on a packet that leaves anyway.
	keepaliveSlack = 100 * time.Millisecond
	pingRetry      = 250 * time.Millisecond
	clockPing      = 100 * time.Millisecond // until the room clock has a few samples
	clockSamples   = 4
	echoTimeout    = 2 * time.Second
	maxEchoes      = 64
	// echoOverhead is a datagram less its ping's payload, with the shortest acknowledgement.
	echoOverhead = session.MinClientPacket + 4 + 2
)

type ping struct {
	token uint32 // the low bits of its time in microseconds
	size  int
	sent  time.Duration
	done  func(rtt time.Duration, err error)
}

type pings struct {
	due, last time.Duration
	unsent    []ping
	sent      []ping
}

var errEchoLost error = &codec.Error{Reason: codec.Timeout, Detail: "the echo was lost"}

// Echo sends one ping in a datagram of about size bytes, which the relay answers at the same size. done is
// called once, from a later call to the player.
func (p *Player) Echo(size int, done func(rtt time.Duration, err error)) error {
	switch {
	case p.err != nil:
		return p.err
	case size > session.MaxDatagram:
		return codec.MessageTooLarge.With("a datagram has at most %d bytes", session.MaxDatagram)
	case len(p.pings.unsent)+len(p.pings.sent) >= maxEchoes:
		return codec.QueueFull.With("%d echoes are unanswered", maxEchoes)
	}
	size = min(max(size-echoOverhead, session.PingTokenSize), session.MaxEntry)
	p.pings.unsent = append(p.pings.unsent, ping{size: size, done: done})
	return nil
}

func (p *Player) pingDeadline() time.Duration {
	switch s := &p.pings; {
	case len(s.unsent) > 0:
		return s.last + time.Millisecond
	case len(s.sent) > 0:
		return min(s.due, s.sent[0].sent+echoTimeout)
	default:
		return s.due
	}
}

func (s *pings) expire(now time.Duration) {
	for len(s.sent) > 0 && now >= s.sent[0].sent+echoTimeout {
		lost := s.sent[0]
		s.sent = s.sent[1:]
		lost.done(0, errEchoLost)
	}
}

// nextPing returns the ping to send now, which has size 0 if there is none.
func (p *Player) nextPing(now time.Duration) (next ping) {
	s := &p.pings
	switch {
	case len(s.unsent) > 0 && now >= s.last+time.Millisecond:
		next, s.unsent, p.prompt = s.unsent[0], s.unsent[1:], true
	case now >= s.due || now >= s.due-keepaliveSlack && now >= s.last+keepalive/2 && !p.conn.Queue.Empty():
		next.size = session.PingTokenSize
	default:
		return next
	}
	next.token, next.sent = uint32(now.Microseconds()), now
	if next.done != nil {
		s.sent = append(s.sent, next)
	}
	s.last, s.due = now, now+min(keepalive, pingRetry+p.conn.Stats().RTT)
	return next
}

func (p *Player) receivePong(pong session.Pong, current bool) {
	s := &p.pings
	rtt := max(0, time.Duration(uint32(p.now.Microseconds())-pong.Token)*time.Microsecond-pong.Held)
	s.due = s.last + keepalive
	p.contact.answered = p.now
	if c := &p.mirror.clock; p.mirror.Self != 0 {
		if current && pong.RoomTime > 0 {
			c.sample(p.now, pong.RoomTime, rtt)
		}
		if p.mirror.Synced && c.count < clockSamples && !p.events.paused {
			s.due = s.last + clockPing
		}
	}
	if i := slices.IndexFunc(s.sent, func(e ping) bool { return e.token == pong.Token }); i >= 0 {
		echo := s.sent[i]
		s.sent = slices.Delete(s.sent, i, i+1)
		echo.done(rtt, nil)
	}
}

func (s *pings) fail() {
	waiting := slices.Concat(s.sent, s.unsent)
	*s = pings{}
	for _, echo := range waiting {
		echo.done(0, errEchoLost)
	}
}
