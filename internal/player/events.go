package player

import (
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/session"
)

// EventType says what happened.
type EventType uint8

// The events. All but those of messages and state have a Control.
const (
	Message EventType = iota + 1
	State
	StateRemoved
	Connected
	Joined
	Synced
	Left
	MemberJoined
	MemberLeft
	MemberAway
	MemberBack
	MemberChanged
	RoomChanged
	HostChanged
	Notice
	Closed
)

// Event is one thing that happened. Its Data is never changed or reused.
type Event struct {
	Data    []byte
	Control *codec.Control
	Tick    uint64
	at      time.Duration
	ID      codec.StateID
	From    codec.MemberID // the sender, the owner, or the member that the event is about
	Type    EventType
	Mode    codec.Mode
	Channel uint8
	Hidden  bool
}

// The receive window closes when the application falls behind, by size or by age, so that a backlog
// forms at the relay, where stale data is replaced by fresh.
const (
	eventCost     = 64
	openBelow     = 256 << 10
	fullAt        = 2 << 20
	maxEventBytes = 32 << 20 // only control messages pass a closed window
	// maxLag is how long an unread event stays fresh. The window closes at half of it.
	maxLag       = time.Second
	readingGrace = time.Second
)

type eventQueue struct {
	items    []Event
	head     int
	bytes    int
	lastRead time.Duration
	dropped  uint64
	paused   bool
	reading  bool
}

func (q *eventQueue) len() int { return len(q.items) - q.head }

func (e *Event) cost() int {
	if e.Control != nil {
		return controlCost(e.Control)
	}
	return eventCost + len(e.Data)
}

func controlCost(c *codec.Control) int {
	size := 8*eventCost + len(c.Detail) + len(c.Data)
	for key, value := range c.Properties {
		size += eventCost + len(key) + len(value)
	}
	return size
}

func (q *eventQueue) push(e Event) {
	if len(q.items) == cap(q.items) && q.head > len(q.items)/2 {
		kept := copy(q.items, q.items[q.head:])
		clear(q.items[kept:])
		q.items, q.head = q.items[:kept], 0
	}
	q.items = append(q.items, e)
	q.bytes += e.cost()
}

// Next takes the oldest event. It passes over unreliable messages that waited for over maxLag, and
// over state as old that a later event replaces.
func (p *Player) Next(now time.Duration, e *Event) bool {
	q := &p.events
	for q.lastRead = now; q.head < len(q.items); {
		*e = q.items[q.head]
		q.items[q.head].Data, q.items[q.head].Control = nil, nil
		if q.head++; q.head == len(q.items) {
			q.items, q.head = q.items[:0], 0
		}
		q.bytes -= e.cost()
		if now-e.at <= maxLag || !p.stale(e) {
			return true
		}
		q.dropped++
	}
	return false
}

func (p *Player) stale(e *Event) bool {
	if e.Type == State {
		latest, known := p.mirror.entries[e.ID]
		return known && e.at > latest.appeared && latest.written > e.Tick
	}
	return e.Type == Message && !e.Mode.IsReliable()
}

// Paused reports whether the receive window is closed, so that reading events may bring the deadline forward.
func (p *Player) Paused() bool { return p.events.paused }

func (p *Player) behind(now time.Duration) bool {
	q := &p.events
	// The answer to a join or a leave comes behind the old room's data.
	return q.bytes >= fullAt || q.len() > 0 && now-q.items[q.head].at >= maxLag/2 && !p.requests.awaitsRoom()
}

func (p *Player) window(now time.Duration) uint16 {
	q := &p.events
	q.paused, q.reading = p.behind(now), now-q.lastRead < readingGrace
	switch {
	case q.paused && q.reading:
		return session.WindowFull
	case q.paused:
		return session.WindowStalled
	case q.bytes < openBelow:
		return session.WindowOpen
	}
	return uint16(max(2, (fullAt-q.bytes)>>10))
}

func (p *Player) windowDeadline(now time.Duration) time.Duration {
	switch q := &p.events; {
	case q.paused != p.behind(now):
		return now
	case q.paused && q.reading:
		return q.lastRead + readingGrace
	}
	return session.Never // what would close the window also causes an acknowledgement, which does
}
