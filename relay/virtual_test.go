package relay

import (
	"container/heap"
	"encoding/binary"
	"math/rand/v2"
	"net/netip"
	"testing"
	"time"

	"github.com/tickrelay/tickrelay/internal/netsim"
	"github.com/tickrelay/tickrelay/internal/session"
	"github.com/tickrelay/tickrelay/relay/internal/engine"
	"github.com/tickrelay/tickrelay/relay/internal/sched"
	"github.com/tickrelay/tickrelay/relay/internal/transport"
)

// world runs a real relay and real clients on a virtual network, in virtual time, on one goroutine.
// Everything in it follows from its seed.
type world struct {
	t        testing.TB
	now      time.Duration
	random   *rand.Rand
	entropy  *rand.ChaCha8
	config   Config
	server   *Server
	workers  []*sched.Worker
	byAddr   map[netip.AddrPort]*virtualClient
	clients  []*virtualClient
	agenda   agenda
	planned  uint64
	hookTime time.Duration // how long each hook that may block takes

	paused bool // the relay does not run, and what is sent to it is lost

	// tap sees each datagram as it is sent, and returns false to drop it.
	tap func(c *virtualClient, up bool, datagram []byte) bool
}

func newWorld(t testing.TB, seed uint64, config Config) *world {
	t.Helper()
	var key [32]byte
	binary.LittleEndian.PutUint64(key[:], seed)
	w := &world{t: t, now: time.Second, random: rand.New(rand.NewPCG(seed, 1)), entropy: rand.NewChaCha8(key), byAddr: map[netip.AddrPort]*virtualClient{}}
	if config.Workers == 0 {
		config.Workers = 2
	}
	var err error
	if w.config, err = config.WithDefaults(); err != nil {
		t.Fatal(err)
	}
	w.restart()
	w.config.Key = w.server.config.Key
	w.every(housekeeping, func() {
		if !w.paused {
			w.server.keepHouse(w.now)
		}
	})
	return w
}

// restart replaces the relay by a new one with the same key, as after a crash.
func (w *world) restart() {
	if w.server != nil {
		_ = w.server.release() // a virtual socket closes without fail
	}
	var err error
	w.server, err = newServer(w.config, engine.Environment{
		Listener: virtualSocket{w}, Random: w.entropy,
		Clock:      func() time.Duration { return w.now },
		Go:         func(work func()) { w.after(0, work) },
		GoBlocking: func(work func()) { w.after(w.hookTime, work) },
	})
	if err != nil {
		w.t.Fatal(err)
	}
	w.workers = w.server.engine.Workers()
	if store := w.server.store; store != nil {
		store.wallClock = func() time.Time { return time.Unix(0, 0).Add(w.now) }
		w.t.Cleanup(store.file.Close)
		w.server.restoreRooms()
	}
}

func (w *world) after(delay time.Duration, action func()) {
	w.planned++
	heap.Push(&w.agenda, appointment{w.now + delay, w.planned, action})
}

// every repeats an action, first after one period, until the returned function is called.
func (w *world) every(period time.Duration, action func()) (stop func()) {
	stopped := false
	var repeat func()
	repeat = func() {
		if !stopped {
			w.after(period, repeat)
			action()
		}
	}
	w.after(period, repeat)
	return func() { stopped = true }
}

// run lets time pass.
func (w *world) run(d time.Duration) { w.runUntil(d, func() bool { return false }) }

// pause lets time pass for all but the relay, as when its process is stopped.
func (w *world) pause(d time.Duration) {
	w.paused = true
	w.run(d)
	w.paused = false
}

// runUntil lets time pass until done, which is asked after each step, and reports whether it came within the limit.
func (w *world) runUntil(limit time.Duration, done func() bool) bool {
	end, stepsAtOnce := w.now+limit, 0
	for !done() {
		next := w.agenda[0].at
		var due *sched.Worker
		for _, candidate := range w.workers {
			if at := candidate.Deadline(); at < next && !w.paused {
				next, due = at, candidate
			}
		}
		if next > end {
			w.now = end
			return false
		}
		if stepsAtOnce++; next > w.now {
			w.now, stepsAtOnce = next, 0
		} else if stepsAtOnce > 1_000_000 {
			w.t.Fatalf("busy loop at %v", w.now)
		}
		if due != nil {
			due.Run()
		} else {
			heap.Pop(&w.agenda).(appointment).action()
		}
	}
	return true
}

// await fails the test unless done comes within the limit.
func (w *world) await(what string, limit time.Duration, done func() bool) {
	w.t.Helper()
	if !w.runUntil(limit, done) {
		w.t.Fatalf("waited %v for %s", limit, what)
	}
}

// inject hands the relay a datagram, as its socket would.
func (w *world) inject(from netip.AddrPort, datagram []byte) {
	if w.paused {
		return
	}
	w.server.ingress.Datagrams([]transport.Datagram{{Path: transport.Path{Remote: from}, Data: datagram}})
	w.server.gate.AcceptQueued()
}

// wire is one direction of a client's link.
type wire struct {
	*netsim.Pipe[netip.AddrPort]
	world   *world
	armed   time.Duration
	deliver func(address netip.AddrPort, datagram []byte)
}

func (w *world) newWire(link netsim.Conditions, deliver func(netip.AddrPort, []byte)) *wire {
	return &wire{netsim.NewPipe[netip.AddrPort](link, w.random.Uint64()), w, session.Never, deliver}
}

func (l *wire) send(address netip.AddrPort, datagram []byte) {
	l.Push(l.world.now, address, datagram)
	l.arm()
}

func (l *wire) arm() {
	due, ok := l.Next()
	if !ok || due >= l.armed {
		return
	}
	l.armed = due
	l.world.after(due-l.world.now, func() {
		if l.armed != due {
			return
		}
		for {
			address, datagram, ok := l.Pop(l.world.now)
			if !ok {
				break
			}
			l.deliver(address, datagram)
		}
		l.armed = session.Never
		l.arm()
	})
}

// virtualSocket is the relay's transport.Listener.
type virtualSocket struct{ world *world }

func (virtualSocket) Addr() netip.AddrPort          { return netip.MustParseAddrPort("192.0.2.1:7777") }
func (virtualSocket) Serve(transport.Handler) error { panic("the world drives the relay") }
func (virtualSocket) Assign(uint64, int)            {}
func (virtualSocket) Forget(uint64)                 {}
func (virtualSocket) Drain(int)                     {}
func (virtualSocket) KernelDrops() uint64           { return 0 }
func (virtualSocket) SendErrors() uint64            { return 0 }
func (virtualSocket) Close() error                  { return nil }
func (s virtualSocket) NewSender() transport.Sender { return &virtualSender{world: s.world} }

type virtualSender struct {
	world  *world
	buffer [session.MaxDatagram]byte
}

func (s *virtualSender) Buffer() []byte { return s.buffer[:0] }
func (s *virtualSender) Flush()         {}

func (s *virtualSender) Send(to *transport.Path, n int) {
	c := s.world.byAddr[to.Remote]
	if tap := s.world.tap; (tap == nil || tap(c, false, s.buffer[:n])) && c != nil {
		c.down.send(to.Remote, s.buffer[:n])
	}
}

type appointment struct {
	at     time.Duration
	order  uint64
	action func()
}

type agenda []appointment

func (a agenda) Len() int      { return len(a) }
func (a agenda) Swap(i, j int) { a[i], a[j] = a[j], a[i] }
func (a *agenda) Push(x any)   { *a = append(*a, x.(appointment)) }

func (a agenda) Less(i, j int) bool {
	return a[i].at < a[j].at || a[i].at == a[j].at && a[i].order < a[j].order
}

func (a *agenda) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}
