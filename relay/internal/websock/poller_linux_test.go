package websock

import (
	"bytes"
	"encoding/binary"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func onEachPolledPath(t *testing.T, test func(*testing.T, *site)) {
	for _, p := range paths {
		if p.isPolled() {
			t.Run(p.name, func(t *testing.T) { test(t, newSite(t, p)) })
		}
	}
}

// pauseForEver leaves a loaded poller without its goroutine, so that only Drain reads.
func pauseForEver(p *poller) {
	p.stop()
	p.closing.Store(false)
	p.pausing.Store(true)
	const future, manyReads = time.Hour, 1000
	p.pace.Record(future, manyReads, false)
}

// openPaused returns a connection whose input the poller has.
func (s *site) openPaused(t *testing.T, receiver func(*served) Receiver) (*served, *peer) {
	conn, p := s.open(Options{})
	eventually(t, "the poller's reading", conn.life.link.(*polledLink).lent.Load)
	pauseForEver(s.server.poller.Load())
	if receiver != nil {
		conn.in.receiver = receiver(conn)
	}
	return conn, p
}

func (s *site) drainUntil(t *testing.T, conn *served, messages int) {
	eventually(t, "the messages", func() bool {
		s.server.Drain()
		return len(conn.messages) == messages
	})
}

func (p *peer) sendAndAwaitArrival(t *testing.T, at *served, frames []byte) {
	p.send(frames)
	eventually(t, "the arrival", func() bool {
		waiting, _ := unix.IoctlGetInt(at.life.link.(*polledLink).socket.fd, unix.SIOCINQ)
		return waiting >= len(frames)
	})
}

func TestDrainReadsWhatWaitsOutAPause(t *testing.T) {
	onEachPolledPath(t, func(t *testing.T, s *site) {
		conn, p := s.openPaused(t, nil)
		p.send(message(hello))
		s.drainUntil(t, conn, 1)
		conn.wantMessage(t, hello)
	})
}

func TestOneSocketCannotKeepADrain(t *testing.T) {
	onEachPolledPath(t, func(t *testing.T, s *site) {
		conn, p := s.openPaused(t, nil)
		const count, size = 48, 1 << 10
		p.sendAndAwaitArrival(t, conn, bytes.Repeat(message(pattern(size)), count))
		if _, more := s.server.poller.Load().drain(); !more || len(conn.messages) == count {
			t.Fatalf("one drain took %d messages, and reports %v", len(conn.messages), more)
		}
		s.drainUntil(t, conn, count)
	})
}

func TestTinyMessagesCountTowardsTheBoundOfADrain(t *testing.T) {
	s := newSite(t, paths[0])
	const senders, count = 2, maxDrain / frameCost
	var conns []*served
	var peers []*peer
	for range senders {
		conn, p := s.open(Options{})
		eventually(t, "the poller's reading", conn.life.link.(*polledLink).lent.Load)
		conns, peers = append(conns, conn), append(peers, p)
	}
	pauseForEver(s.server.poller.Load())
	for i, p := range peers {
		p.sendAndAwaitArrival(t, conns[i], bytes.Repeat(message(nil), count))
	}
	for drains := 1; drains <= senders; drains++ {
		s.server.Drain()
		if got := len(conns[0].messages) + len(conns[1].messages); got != drains*count {
			t.Fatalf("%d drains took %d messages", drains, got)
		}
	}
}

type urgentReceiver struct{ *served }

func (r urgentReceiver) Part(data []byte, last bool) Verdict {
	r.served.Part(data, last)
	return Urgent
}

func TestAnUrgentPartShortensThePauses(t *testing.T) {
	s := newSite(t, paths[0])
	conn, p := s.openPaused(t, func(conn *served) Receiver { return urgentReceiver{conn} })
	poller := s.server.poller.Load()
	now := time.Since(poller.origin)
	before := poller.pace.Pause(now)
	p.send(message(hello))
	s.drainUntil(t, conn, 1)
	const longestDelay = 2 * time.Millisecond
	if after := poller.pace.Pause(now); after >= before || before > longestDelay {
		t.Fatalf("the pause was %v, and is %v", before, after)
	}
}

// echo answers each part.
type echo struct{ conn *Conn }

func (e echo) Part(data []byte, _ bool) Verdict {
	e.conn.Write(data)
	return Taken
}
func (echo) Text()    {}
func (echo) Drained() {}

func TestAMessageEachWayAllocatesNothing(t *testing.T) {
	s := newSite(t, paths[0])
	conn, p := s.openPaused(t, func(conn *served) Receiver { return echo{conn.Conn} })
	frame, answer := message(hello), make([]byte, minHeader+len(hello))
	allocations := testing.AllocsPerRun(100, func() {
		heard := conn.in.heard.Load()
		_, _ = p.conn.Write(frame)
		for conn.in.heard.Load() == heard {
			s.server.Drain()
		}
		if n, _ := p.conn.Read(answer); !bytes.Equal(answer[minHeader:n], hello) {
			t.Fatalf("got %q", answer)
		}
	})
	if allocations > 0 {
		t.Fatalf("%v allocations", allocations)
	}
}

// The crowd is more than one batch of events, and loads the poller while workers drain it.
func TestACrowdLosesNothing(t *testing.T) {
	onEachPolledPath(t, func(t *testing.T, s *site) {
		const crowd, rounds = eventBatch + 20, 10
		var conns []*served
		var peers []*peer
		for range crowd {
			conn, p := s.open(Options{})
			conns, peers = append(conns, conn), append(peers, p)
		}
		for round := range uint16(rounds) {
			payload := binary.BigEndian.AppendUint16(nil, round)
			for _, p := range peers {
				p.send(message(payload))
			}
			var workers sync.WaitGroup
			for range round % 3 {
				workers.Go(s.server.Drain)
			}
			for _, conn := range conns {
				conn.wantMessage(t, payload)
			}
			workers.Wait()
		}
		eventually(t, "the end of the pauses", func() bool { return !s.server.poller.Load().pausing.Load() })
		peers[0].send(message(hello))
		conns[0].wantMessage(t, hello)
	})
}

func TestTheServerStartsAgainAfterItsLastConnection(t *testing.T) {
	s := newSite(t, paths[0])
	for range 3 {
		conn, p := s.open(Options{})
		p.send(message(hello), masked(final(opClose), nil))
		conn.wantMessage(t, hello)
		conn.wantEnd(t, NoStatus)
		if s.server.poller.Load() != nil {
			t.Fatal("the poller outlives the connections")
		}
	}
}
