package sched

import "sync"

// Serial runs errands away from the workers, one at a time and in order. It has a goroutine only while
// there are any. Its callers bound how many wait.
type Serial struct {
	// Spawn starts a goroutine.
	Spawn func(func())

	mu      sync.Mutex
	waiting []func()
	running bool
}

// Do queues an errand, and does not wait for it.
func (s *Serial) Do(errand func()) {
	s.mu.Lock()
	s.waiting = append(s.waiting, errand)
	wasRunning := s.running
	s.running = true
	s.mu.Unlock()
	if !wasRunning {
		s.Spawn(s.run)
	}
}

func (s *Serial) run() {
	for errands := s.take(); len(errands) > 0; errands = s.take() {
		for _, errand := range errands {
			errand()
		}
	}
}

func (s *Serial) take() []func() {
	s.mu.Lock()
	defer s.mu.Unlock()
	errands := s.waiting
	s.waiting = nil
	s.running = len(errands) > 0
	return errands
}
