package relay

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tickrelay/tickrelay/relay/internal/alarm"
	"github.com/tickrelay/tickrelay/relay/internal/sched"
	"github.com/tickrelay/tickrelay/relay/internal/seam"
)

const (
	// shutdownLinger is how long a closing relay waits for clients to take their reliable data.
	shutdownLinger = 1500 * time.Millisecond
	// drainLinger is the same at the end of a drain, where nobody is in a hurry.
	drainLinger = 10 * time.Second
	// lingerMargin is for the closes that follow a linger.
	lingerMargin = 200 * time.Millisecond
	pollInterval = 5 * time.Millisecond
	// workersPerAcceptor keeps handshakes to a share of the cores.
	workersPerAcceptor = 4
	// returningRush is how long that share is lifted after a restart.
	returningRush = 5 * time.Second
)

type lifecycle struct {
	served              atomic.Bool
	closeOnce           sync.Once
	closeAsked, stopped chan struct{}
	saving              sync.Mutex // keeps a shutdown from closing the members of rooms that are being saved
}

// Serve runs the relay until ctx ends or [Server.Close] is called, and then returns nil. Clients are
// closed with "shutdown".
func (s *Server) Serve(ctx context.Context) error {
	if !s.served.CompareAndSwap(false, true) {
		if s.gate.Closed() {
			return nil
		}
		return errors.New("relay: Serve was called twice")
	}
	defer close(s.stopped)
	s.restoreRooms()
	alarms, err := newAlarms(s.config.Workers)
	if err != nil {
		s.gate.Close()
		return errors.Join(err, s.closeUnserved())
	}
	s.restoration.forgetSnapshots()
	stopWorkers := s.startWorkers(alarms)
	var receiving sync.WaitGroup
	stop, failed := make(chan struct{}), make(chan error, 1)
	for range s.acceptors() {
		receiving.Go(func() { s.gate.Accept(stop) })
	}
	if s.restoration.clients > 0 {
		receiving.Go(func() { s.acceptReturning(stop) })
	}
	receiving.Go(func() { s.keepHouseUntil(stop) })
	receiving.Go(func() { failed <- s.env.Listener.Serve(s.ingress) })

	select {
	case <-ctx.Done():
	case <-s.closeAsked:
	case err = <-failed:
	}
	s.shutDown()
	close(stop)
	stopWorkers() // a session counts as closed before its worker has sent the close
	err = errors.Join(err, s.release())
	receiving.Wait()
	s.engine.AwaitHooks()
	return err
}

func newAlarms(count int) (alarms []*alarm.Alarm, err error) {
	for range count {
		a, err := alarm.New()
		if err != nil {
			closeAlarms(alarms)
			return nil, fmt.Errorf("relay: start a worker: %w", err)
		}
		alarms = append(alarms, a)
	}
	return alarms, nil
}

func closeAlarms(alarms []*alarm.Alarm) {
	for _, a := range alarms {
		a.Close()
	}
}

// startWorkers returns a function that stops them, and waits for that.
func (s *Server) startWorkers(alarms []*alarm.Alarm) (stop func()) {
	var working sync.WaitGroup
	for i, w := range s.engine.Workers() {
		working.Go(func() { w.Loop(alarms[i]) })
	}
	return func() {
		closeAlarms(alarms)
		working.Wait()
	}
}

// acceptReturning gives handshakes every core for a while, since restored rooms have little to do until their members are back.
func (s *Server) acceptReturning(stop <-chan struct{}) {
	var accepting sync.WaitGroup
	over := make(chan struct{})
	for range s.config.Workers - s.acceptors() {
		accepting.Go(func() { s.gate.Accept(over) })
	}
	select {
	case <-time.After(returningRush):
	case <-stop:
	}
	close(over)
	accepting.Wait()
}

func (s *Server) acceptors() int { return max(1, s.config.Workers/workersPerAcceptor) }

// release frees the rooms file before the port, so that a relay which gets the one gets the other.
func (s *Server) release() error {
	if s.store != nil {
		s.store.file.Close()
	}
	return s.env.Listener.Close()
}

func (s *Server) closeUnserved() error {
	s.putFileBack()
	return s.release()
}

func (s *Server) keepHouseUntil(stop <-chan struct{}) {
	ticker := time.NewTicker(housekeeping)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			s.keepHouse(s.env.Clock())
		case <-stop:
			return
		}
	}
}

// Draining reports whether the relay has stopped creating rooms, because it is draining or closing.
func (s *Server) Draining() bool { return s.engine.Draining() }

// Drain stops the relay gently. It creates no more rooms, and tells every client so with the notice
// "draining", which carries the deadline of ctx. Games go on until their rooms are empty or ctx ends. Then each client
// is closed with "shutdown", after up to 10 s for its reliable data. [Server.Close] cuts all of this short, and
// another call with a nearer deadline shortens it.
//
// A node of a cluster with MoveRooms first moves its rooms to other nodes. Only the members of rooms that stay get the notice.
func (s *Server) Drain(ctx context.Context) {
	if deadline, limited := ctx.Deadline(); limited {
		seam.Of(s).DrainEnd.Advance(deadline)
	}
	if s.isNode() {
		s.drainNode(ctx)
	} else {
		s.beginDrain(s.deadlineOf(ctx))
		await(ctx, s.closeAsked, s.engine.Directory().Deserted)
	}
	s.closeSessions(drainLinger)
	linger, cancel := context.WithTimeout(context.Background(), drainLinger)
	defer cancel()
	await(linger, s.closeAsked, s.deserted)
	s.Close()
}

// deadlineOf returns that of ctx on the engine's clock.
func (s *Server) deadlineOf(ctx context.Context) time.Duration {
	deadline, limited := ctx.Deadline()
	if !limited {
		return sched.Never
	}
	now := s.env.Clock()
	return now + min(max(time.Until(deadline), 0), sched.Never-now)
}

func (s *Server) beginDrain(deadline time.Duration) {
	s.stopCreating()
	s.announceDrain(deadline)
}

func (s *Server) stopCreating() {
	if s.engine.StopCreating() {
		log := s.config.log()
		log.Info().Msg("draining")
	}
}

// announceDrain waits for a save that is under way, after which no room may be left to end.
func (s *Server) announceDrain(deadline time.Duration) {
	s.saving.Lock()
	defer s.saving.Unlock()
	if !s.gate.Closed() {
		s.engine.AnnounceDrain(s.gate.Sessions(), deadline)
	}
}

// Close closes every client with "shutdown", after up to 1.5 s for its reliable data, and returns when
// the relay has stopped and every hook has returned. The contexts of those that block are cancelled first.
// It may be called more than once, and from several goroutines.
func (s *Server) Close() {
	s.closeOnce.Do(func() {
		s.gate.Close()
		close(s.closeAsked)
		if s.served.CompareAndSwap(false, true) {
			_ = s.closeUnserved() // nothing was read or written
			close(s.stopped)
		}
	})
	<-s.stopped
}

func (s *Server) deserted() bool { return s.gate.Count() == 0 && s.engine.OpenRooms() == 0 }

// await reports whether done came first.
func await(ctx context.Context, abort <-chan struct{}, done func() bool) bool {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for !done() {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return false
		case <-abort:
			return false
		}
	}
	return true
}

func (s *Server) closeSessions(linger time.Duration) {
	s.gate.Close()
	s.engine.StopCreating()
	s.saving.Lock()
	defer s.saving.Unlock()
	s.engine.CloseAll(s.gate.Sessions(), linger)
}

func (s *Server) shutDown() {
	s.closeSessions(shutdownLinger)
	ctx, cancel := context.WithTimeout(context.Background(), shutdownLinger+lingerMargin)
	defer cancel()
	await(ctx, nil, s.deserted)
	if !s.deserted() {
		s.closeSessions(0) // a worker that is short of CPU may only just have begun to linger
	}
}
