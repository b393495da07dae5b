package relay

import (
	"time"

	"github.com/tickrelay/tickrelay/internal/session"
	"github.com/tickrelay/tickrelay/room"
)

// A world has one goroutine, so its tests may look at what belongs to a worker.

func (w *world) sessions() (all []*Session) {
	for _, s := range w.server.gate.Sessions() {
		all = append(all, sessionOf(s))
	}
	return all
}

func (s *Session) conn() *session.Conn {
	conn, _, _ := s.inner.Load().Internals()
	return conn
}

func (s *Session) member() *room.Member {
	_, member, _ := s.inner.Load().Internals()
	return member
}

func (s *Session) probing() bool {
	_, _, probing := s.inner.Load().Internals()
	return probing
}

func (r *Room) logic() *room.Room {
	logic, _, _ := r.inner.Internals()
	return logic
}

func (r *Room) start() time.Duration {
	_, start, _ := r.inner.Internals()
	return start
}
