package engine

import "github.com/tickrelay/tickrelay/internal/prefetch"

// smallRoom is a room whose sessions fit the first-level cache together.
const smallRoom = 16

// prefetchRoom asks for all that a tick will touch. Since the last one, other rooms have pushed it out of the cache.
func (c *cell) prefetchRoom() {
	c.round.fetched = true
	for _, s := range c.sessions {
		prefetch.Between(&s.home, &s.keeper)
	}
	prefetch.Whole(c.room.logic)
	prefetch.Slice(c.timetable)
	for _, s := range c.sessions {
		s.link.conn.Prefetch()
		prefetch.Whole(s.stay.member)
	}
	// A queue keeps what it holds behind a pointer of its own, which only asking it follows.
	for _, s := range c.sessions {
		c.round.hasQueued = !s.link.conn.Queue.Empty()
	}
}

// prefetch is for a session that gets a packet while most of its cell gets none.
func (s *Session) prefetch() {
	prefetch.Whole(s)
	s.link.conn.Prefetch()
}

// PrefetchEntrance asks for what [Session.Push] reads of the session.
func (s *Session) PrefetchEntrance() { prefetch.Between(&s.home, &s.link.probe) }

// PrefetchCell asks for what [Session.Push] reads of the session's cell. A lobby's packets are read just
// before its pass, so there it asks for the whole session too.
func (s *Session) PrefetchCell() {
	home := s.home.Load()
	if home == nil {
		return
	}
	prefetch.Between(&home.task, &home.commands)
	if !s.HasJoined() {
		prefetch.Whole(s)
	}
}
