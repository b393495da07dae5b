package relay

import (
	"net/netip"
	"sync/atomic"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay/internal/engine"
)

// Session is one client's encrypted connection. Its methods are safe for concurrent use.
type Session struct {
	inner atomic.Pointer[engine.Session] // changes when its client carries on
	data  slots
}

// sessionOf returns the same handle each time.
func sessionOf(inner *engine.Session) *Session {
	if inner.Handle.Load() == nil {
		handle := new(Session)
		handle.inner.Store(inner)
		inner.Handle.CompareAndSwap(nil, handle)
	}
	return inner.Handle.Load().(*Session)
}

// passHandle keeps a handle and its slots with the client.
func passHandle(former, next *engine.Session) {
	handle := sessionOf(former)
	handle.inner.Store(next)
	next.Handle.Store(handle)
}

// Name returns the name that the client chose. Anyone can choose any name.
func (s *Session) Name() string { return s.inner.Load().Identity().Name }

// User returns the identity that the connect hook verified, or "".
func (s *Session) User() string { return s.inner.Load().Identity().User }

// Game returns the name and the version of the client's game.
func (s *Session) Game() (name, version string) {
	who := s.inner.Load().Identity()
	return who.Game, who.Version
}

// Addr returns the client's current address.
func (s *Session) Addr() netip.AddrPort {
	return s.inner.Load().Addr()
}

// Stats returns the figures of the client's link and queues.
func (s *Session) Stats() SessionStats {
	return SessionStats(s.inner.Load().Stats())
}

// Close ends the session, after up to 5 s for the client to take its reliable data. The client and
// the other members are told the reason.
func (s *Session) Close(reason codec.Reason) {
	s.inner.Load().Close(reason)
}

// Redirect sends the client to another relay.
func (s *Session) Redirect(to Redirect) error {
	checked, err := to.check()
	if err == nil {
		s.inner.Load().Redirect(checked)
	}
	return err
}
