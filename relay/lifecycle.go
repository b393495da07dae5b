package relay

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tickrelay/tickrelay/codec"
)

const (
	// shutdownLinger is how long a closing relay waits for clients to take their reliable data.
	shutdownLinger = 1500 * time.Millisecond
	// drainLinger is the same at the end of a drain, where nobody is in a hurry.
	drainLinger  = 10 * time.Second
	pollInterval = 5 * time.Millisecond
)

type lifecycle struct {
	served, draining, closing atomic.Bool
	announced                 atomic.Bool
	openRooms                 atomic.Int64 // whose last hooks have not run yet
	closeOnce                 sync.Once
	closeAsked, stopped       chan struct{}
}

func (l *lifecycle) init() { l.closeAsked, l.stopped = make(chan struct{}), make(chan struct{}) }

// Draining reports whether the relay has stopped creating rooms, because it is draining or closing.
func (s *Server) Draining() bool { return s.draining.Load() }

func (s *Server) beginShutdown() {
	s.draining.Store(true)
	if hook := s.config.Hooks.OnShutdown; !s.announced.Swap(true) && hook != nil {
		_ = s.guard("OnShutdown", func() error { hook(); return nil }) // logged, and there is nothing more to close
	}
}

// Drain stops the relay gently. It creates no more rooms, and tells every client so with the notice
// "draining". Games go on until their rooms are empty or ctx ends. Then each client is closed with
// "shutdown", after up to 10 s for its reliable data. [Server.Close] cuts all of this short.
func (s *Server) Drain(ctx context.Context) {
	s.beginDrain()
	s.await(ctx, s.closeAsked, s.directory.deserted)
	s.closeSessions(drainLinger)
	linger, cancel := context.WithTimeout(context.Background(), drainLinger)
	defer cancel()
	s.await(linger, s.closeAsked, s.deserted)
	s.Close()
}

func (s *Server) beginDrain() {
	if s.draining.Swap(true) {
		return
	}
	s.log.Info().Msg("draining")
	s.beginShutdown()
	for _, client := range s.sessions.all() {
		client.post(func(now time.Duration) {
			if client.phase == active {
				client.tell(now, drainNotice(), 0)
			}
		})
	}
}

func drainNotice() *codec.Control {
	return &codec.Control{Op: codec.OpNotice, Reason: codec.Draining, Detail: "the relay will shut down when its games have ended"}
}

// Close closes every client with "shutdown", after up to 1.5 s for its reliable data, and returns when
// the relay has stopped. It may be called more than once, and from several goroutines.
func (s *Server) Close() {
	s.closeOnce.Do(func() {
		s.closing.Store(true)
		close(s.closeAsked)
		if s.served.CompareAndSwap(false, true) {
			_ = s.listener.Close() // nothing was read or written
			close(s.stopped)
		}
	})
	<-s.stopped
}

func (s *Server) deserted() bool { return s.sessions.count() == 0 && s.openRooms.Load() == 0 }

func (s *Server) await(ctx context.Context, abort <-chan struct{}, done func() bool) {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for !done() {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		case <-abort:
			return
		}
	}
}

func (s *Server) closeSessions(linger time.Duration) {
	s.closing.Store(true)
	s.beginShutdown()
	reason := &codec.Error{Reason: codec.Shutdown}
	for _, r := range s.Rooms() {
		r.cell.post(func(now time.Duration) {
			r.sim.End(now)
			for _, member := range r.cell.sessions {
				member.closeAfterDrain(now, reason, linger)
			}
			r.close(codec.Shutdown)
		})
	}
	for _, client := range s.sessions.all() {
		client.post(func(now time.Duration) { client.closeAfterDrain(now, reason, linger) })
	}
}

func (s *Server) shutDown() {
	s.closeSessions(shutdownLinger)
	ctx, cancel := context.WithTimeout(context.Background(), shutdownLinger+200*time.Millisecond)
	defer cancel()
	if s.await(ctx, nil, s.deserted); !s.deserted() {
		s.closeSessions(0) // a worker that is short of CPU may only just have begun to linger
	}
}
