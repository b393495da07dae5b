package websock

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tickrelay/tickrelay/internal/rawudp"
	"github.com/tickrelay/tickrelay/relay/internal/alarm"
	"github.com/tickrelay/tickrelay/relay/internal/transport"
)

const (
	eventBatch = 256
	// maxDrain bounds the time that a flood can take from a caller of Drain. It counts bytes, and
	// frameCost for each frame, or for a socket that brings none.
	maxDrain  = 256 << 10
	frameCost = 256
)

// poller serves the sockets of an epoll set: each at once while traffic is light, and under load in
// batches with a pause between them.
type poller struct {
	epoll    int
	doorbell *alarm.Doorbell // told what to expect under mu
	origin   time.Time
	running  sync.WaitGroup
	pausing  atomic.Bool // set under mu
	closing  atomic.Bool

	mu      sync.Mutex // held while reading and handling
	links   map[int32]*polledLink
	events  [eventBatch]unix.EpollEvent
	pending []unix.EpollEvent // those that the last drain did not get to
	buffer  [MaxPart]byte
	pace    transport.Pace
}

func newPoller() (*poller, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, err
	}
	p := &poller{epoll: epoll, origin: time.Now(), links: make(map[int32]*polledLink)}
	if p.doorbell, err = alarm.NewDoorbell(epoll); err != nil {
		return nil, errors.Join(err, unix.Close(epoll))
	}
	p.running.Go(p.run)
	return p, nil
}

// close needs every link to be released.
func (p *poller) close() {
	p.stop()
	_ = errors.Join(p.doorbell.Close(), unix.Close(p.epoll)) // they hold no data
}

// stop returns when nothing reads any more.
func (p *poller) stop() {
	p.mu.Lock()
	p.closing.Store(true)
	p.pausing.Store(false)
	p.doorbell.Expect(0, false)
	p.mu.Unlock()
	p.running.Wait()
}

func (p *poller) run() {
	_ = p.doorbell.Answer(p.drainAndRest) // it fails only once closed
}

// drainAndRest reports false if the poller is closing.
func (p *poller) drainAndRest() bool {
	p.pausing.Store(false)
	pause := p.drainAll()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closing.Load() {
		return false
	}
	p.pausing.Store(pause > 0)
	if pause > 0 {
		p.doorbell.Expect(pause, false)
	} else {
		p.doorbell.Expect(alarm.Never, true)
	}
	return true
}

// drainAll returns the pause that is due, or zero once it has found no socket ready. Only then may it rely
// on the doorbell, which rings for what is new, and not for the end of a stream behind the bytes just read.
func (p *poller) drainAll() (pause time.Duration) {
	for !p.closing.Load() {
		p.mu.Lock()
		visits, more := p.drain()
		pause = p.pace.Pause(time.Since(p.origin))
		p.mu.Unlock()
		if visits == 0 {
			break
		}
		if pause > 0 && !more {
			return pause
		}
	}
	return 0
}

func (p *poller) drainIfPausing() {
	if !p.pausing.Load() || !p.mu.TryLock() {
		return
	}
	defer p.mu.Unlock()
	if !p.pausing.Load() {
		return
	}
	_, more := p.drain()
	if more {
		p.doorbell.Expect(0, false)
	}
}

// drain serves the sockets that are ready, and reports how many, and whether it may have left something.
func (p *poller) drain() (visits int, more bool) {
	var total visit
	mayBeReady := true
	for total.cost < maxDrain {
		if len(p.pending) == 0 && mayBeReady {
			n, _ := rawudp.Ready(p.epoll, p.events[:]) // without a wait it is not interrupted, and cannot fail
			p.pending = p.events[:n]
			mayBeReady = n == eventBatch
		}
		if len(p.pending) == 0 {
			break
		}
		total.add(p.serve(p.pending[0]))
		p.pending = p.pending[1:]
		visits++
	}
	p.pace.Record(time.Since(p.origin), visits, total.urgent)
	return visits, total.unfinished || mayBeReady || len(p.pending) > 0
}

// serve does no harm with an event that is left from an earlier socket of the same number.
func (p *poller) serve(event unix.EpollEvent) visit {
	link := p.links[event.Fd]
	if link == nil {
		return visit{}
	}
	return link.serve(event.Events, p.buffer[:])
}

// visit is what came of reading a socket.
type visit struct {
	cost       int // towards maxDrain
	urgent     bool
	unfinished bool // the socket may hold more
}

func (v *visit) add(other visit) {
	v.cost += max(other.cost, frameCost)
	v.urgent = v.urgent || other.urgent
	v.unfinished = v.unfinished || other.unfinished
}

// watch has the poller serve a link's socket, whenever that shows an interest.
func (p *poller) watch(l *polledLink) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.links[int32(l.socket.fd)] = l
}

// forget returns when the poller has finished with the link.
func (p *poller) forget(l *polledLink) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.links, int32(l.socket.fd))
}
