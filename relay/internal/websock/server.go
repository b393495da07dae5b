package websock

import (
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Server holds what connections share. Its zero value is ready, and it has goroutines only while it has connections.
type Server struct {
	// Portable serves every connection with goroutines, as on systems other than Linux.
	Portable bool

	poller atomic.Pointer[poller] // written under mu

	mu           sync.Mutex
	conns        map[*Conn]struct{}
	stopSweeping func()
}

// Accept upgrades a request, whatever its origin, and agrees on the first of the subprotocols that the client
// offers. If it fails, it has answered. Otherwise the caller must call [Conn.Serve].
func (s *Server) Accept(w http.ResponseWriter, r *http.Request, subprotocols ...string) (*Conn, error) {
	from, err := upgrade(w, r, subprotocols)
	if err != nil {
		return nil, err
	}
	return s.add(from), nil
}

// Drain reads what waits out a pause between batches, and calls its receivers. It never blocks.
func (s *Server) Drain() {
	if p := s.poller.Load(); p != nil {
		p.drainIfPausing()
	}
}

func (s *Server) add(from upgraded) *Conn {
	c := newConn(s, from)
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.Portable {
		c.life.link = s.newPolledLink(from.conn, &c.in, &c.out)
	}
	if c.life.link == nil {
		c.life.link = newPortableLink(from.conn, &c.in, &c.out)
	}
	if len(s.conns) == 0 {
		s.conns = make(map[*Conn]struct{})
		s.stopSweeping = s.startSweeping()
	}
	s.conns[c] = struct{}{}
	return c
}

func (s *Server) remove(c *Conn) {
	s.mu.Lock()
	delete(s.conns, c)
	if len(s.conns) > 0 {
		s.mu.Unlock()
		return
	}
	stopSweeping, unused := s.stopSweeping, s.poller.Swap(nil)
	s.mu.Unlock()
	stopSweeping()
	if unused != nil {
		unused.close()
	}
}

// startSweeping does the periodic duties of all connections on one goroutine and one timer.
func (s *Server) startSweeping() (stop func()) {
	conns, stopped := s.conns, make(chan struct{})
	var sweeper sync.WaitGroup
	sweeper.Go(func() {
		ticker := time.NewTicker(sweepInterval)
		defer ticker.Stop()
		var due []*Conn
		for {
			select {
			case <-stopped:
				return
			case <-ticker.C:
			}
			s.mu.Lock()
			due = slices.AppendSeq(due[:0], maps.Keys(conns))
			s.mu.Unlock()
			for _, c := range due {
				c.out.sweep()
			}
			clear(due)
		}
	})
	return func() {
		close(stopped)
		sweeper.Wait()
	}
}
