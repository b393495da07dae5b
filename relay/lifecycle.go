package relay

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tickrelay/tickrelay/relay/internal/alarm"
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
)

type lifecycle struct {
	served              atomic.Bool
	closeOnce           sync.Once
	closeAsked, stopped chan struct{}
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
	stopWorkers, err := s.startWorkers()
	if err != nil {
		s.gate.Close()
		return errors.Join(err, s.env.Listener.Close())
	}
	var receiving sync.WaitGroup
	stop, failed := make(chan struct{}), make(chan error, 1)
	for range max(1, s.config.Workers/workersPerAcceptor) {
		receiving.Go(func() { s.gate.Accept(stop) })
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
	err = errors.Join(err, s.env.Listener.Close())
	receiving.Wait()
	s.engine.AwaitHooks()
	return err
}

// startWorkers returns a function that stops them, and waits for that.
func (s *Server) startWorkers() (stop func(), err error) {
	var alarms []*alarm.Alarm
	var working sync.WaitGroup
	stop = func() {
		for _, a := range alarms {
			a.Close()
		}
		working.Wait()
	}
	for _, w := range s.engine.Workers() {
		a, err := alarm.New()
		if err != nil {
			stop()
			return nil, fmt.Errorf("relay: start a worker: %w", err)
		}
		alarms = append(alarms, a)
		working.Go(func() { w.Loop(a) })
	}
	return stop, nil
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
// "draining". Games go on until their rooms are empty or ctx ends. Then each client is closed with
// "shutdown", after up to 10 s for its reliable data. [Server.Close] cuts all of this short.
func (s *Server) Drain(ctx context.Context) {
	s.beginDrain()
	await(ctx, s.closeAsked, s.engine.Directory().Deserted)
	s.closeSessions(drainLinger)
	linger, cancel := context.WithTimeout(context.Background(), drainLinger)
	defer cancel()
	await(linger, s.closeAsked, s.deserted)
	s.Close()
}

func (s *Server) beginDrain() {
	if !s.engine.StopCreating() {
		return
	}
	log := s.config.log()
	log.Info().Msg("draining")
	for _, client := range s.gate.Sessions() {
		client.AnnounceDrain()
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
			_ = s.env.Listener.Close() // nothing was read or written
			close(s.stopped)
		}
	})
	<-s.stopped
}

func (s *Server) deserted() bool { return s.gate.Count() == 0 && s.engine.OpenRooms() == 0 }

func await(ctx context.Context, abort <-chan struct{}, done func() bool) {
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
	s.gate.Close()
	s.engine.StopCreating()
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
