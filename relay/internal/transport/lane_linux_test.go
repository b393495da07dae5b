package transport

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/tickrelay/tickrelay/internal/session"
)

// patient leaves packets in their sockets for as long as a test lasts.
type patient struct{ handlerFunc }

func (patient) Patience(int) time.Duration { return time.Hour }

// holdByHand lets a test be the only reader of a listener that is not served.
func holdByHand(l *fastListener, h handlerFunc) {
	for _, lane := range l.lanes {
		lane.handler = patient{h}
		lane.held.Store(true)
	}
}

// awaitStamps waits for the kernel, which begins to stamp arrivals a moment after it is first asked to.
func awaitStamps(t *testing.T, l *fastListener, p peer) {
	const wait = 2 * time.Millisecond
	var waited time.Duration
	holdByHand(l, func(batch []Datagram) { waited = batch[0].Waited })
	waitFor(t, "a stamp", func() bool {
		p.write(numbered(1, 0))
		time.Sleep(wait)
		l.Drain(0)
		return waited >= wait
	})
}

func TestPacketWaitsInItsSocketUntilAWorkerReadsOrAPromptOneComes(t *testing.T) {
	l := openFast(t)
	got, p := make(chan Datagram, 4096), dial(t, l.Addr())
	serve(t, l, patient{copyTo(got)})
	leaveOneWaiting := func() {
		waitFor(t, "the lane to be held", func() bool {
			for l.Drain(0); len(got) > 0; {
				<-got
			}
			p.write(numbered(1, 1))
			time.Sleep(10 * time.Millisecond)
			return len(got) == 0 && l.lanes[0].held.Load()
		})
	}
	leaveOneWaiting()
	l.Drain(0)
	next(t, got)

	leaveOneWaiting()
	p.write(numbered(session.FlagPrompt, 2))
	if first, second := next(t, got), next(t, got); first.Data[0] != 1 || second.Data[0] != session.FlagPrompt {
		t.Errorf("got %x, then %x", first.Data, second.Data)
	}
}

func TestLaneIsReadWithoutWorkersAndReleasedWhenQuiet(t *testing.T) {
	l := openFast(t)
	got, p := collect(t, l), dial(t, l.Addr())
	for range 2 {
		waitFor(t, "the lane to be held", func() bool {
			p.write(numbered(1, 0))
			next(t, got)
			return l.lanes[0].held.Load()
		})
		waitFor(t, "its release", func() bool { return !l.lanes[0].held.Load() })
	}
}

func TestBothSocketsAreHandledInTheOrderOfArrival(t *testing.T) {
	l := openFast(t)
	p, random := dial(t, l.Addr()), rand.New(rand.NewPCG(1, 2))
	awaitStamps(t, l, p)
	got := make(chan Datagram, 4096)
	holdByHand(l, copyTo(got))
	for _, promptShare := range []float64{0, 0.01, 0.5, 0.99, 1} {
		for _, count := range []int{1, 2, readBatch, readBatch + 1, 3 * readBatch} {
			var sent [][]byte
			for i := range count {
				packet := numbered(0, i)
				if random.Float64() < promptShare {
					packet[0] = session.FlagPrompt
				}
				p.write(packet)
				sent = append(sent, packet)
			}
			waitFor(t, "all packets", func() bool { l.Drain(0); return len(got) == count })
			for i, want := range sent {
				if d := <-got; !bytes.Equal(d.Data, want) {
					t.Fatalf("of %d with %v prompt, number %d is %x", count, promptShare, i, d.Data)
				}
			}
		}
	}
}

func TestDrainOfAQuietLaneReadsNothing(t *testing.T) {
	l := openFast(t)
	l.lanes[0].handler = handlerFunc(func([]Datagram) { t.Error("Drain read what gnet watches") })
	dial(t, l.Addr()).write(numbered(1, 0))
	l.Drain(0)
}

func TestDrainAndSendAllocateNothing(t *testing.T) {
	l := openFast(t)
	received, p, s := 0, dial(t, l.Addr()), l.NewSender()
	holdByHand(l, func(batch []Datagram) { received += len(batch) })
	ordinary, prompt := numbered(1, 0), numbered(session.FlagPrompt, 0)
	if n := testing.AllocsPerRun(20, func() {
		for range 50 {
			p.write(ordinary)
			p.write(prompt)
			queue(s, p.path, ordinary)
		}
		s.Flush()
		l.Drain(0)
	}); n != 0 || received < 100 {
		t.Errorf("%v allocations a round, with %d datagrams read", n, received)
	}
}

func TestEachWorkerReadsItsOwnSessions(t *testing.T) {
	for _, workers := range []int{4, 8, 16} {
		t.Run(fmt.Sprint(workers), func(t *testing.T) {
			l := open(t, Options{Address: "127.0.0.1:0", Workers: workers, MaxSessions: 64}).(*fastListener)
			if l.lanesAreShared() {
				t.Skip("this process may not load eBPF")
			}
			got, p := make(chan Datagram, 4096), dial(t, l.Addr())
			holdByHand(l, copyTo(got))
			for worker := range workers {
				l.Assign(uint64(100+worker), worker)
				p.write(packetOf(uint64(100+worker), 0, 0))
				p.write(packetOf(uint64(100+worker), session.FlagPrompt, 1))
			}
			for worker := range workers {
				waitFor(t, "a session's packets", func() bool { l.Drain(worker); return len(got) >= 2 })
				for len(got) > 0 {
					if id := session.ConnectionID((<-got).Data); id != uint64(100+worker) {
						t.Fatalf("worker %d read a packet of session %d", worker, id)
					}
				}
			}
		})
	}
}

func TestAnyWorkerReadsSharedLanes(t *testing.T) {
	const sessions = 100
	for workers, lanes := range map[int]int{4: 1, 8: 2, 16: 4, 4 * maxLanes: maxLanes} {
		l := open(t, Options{Address: "127.0.0.1:0", Workers: workers}).(*fastListener)
		if len(l.lanes) != lanes || !l.lanesAreShared() {
			t.Fatalf("%d workers have %d lanes", workers, len(l.lanes))
		}
		got, p := make(chan Datagram, 4096), dial(t, l.Addr())
		holdByHand(l, copyTo(got))
		for id := range uint64(sessions) {
			l.Assign(id, 0)
			p.write(packetOf(id, 0, 0))
		}
		waitFor(t, "every session's packet", func() bool { l.Drain(workers - 1); return len(got) == sessions })
		check(t, l.Close())
	}
}
