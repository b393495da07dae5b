package transport

import (
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tickrelay/tickrelay/internal/rawudp"
)

// Wake-ups cost more than datagrams do, so a loaded socket is read in batches
// with pauses between, as a network card moderates its interrupts.
const (
	// A socket is loaded at loadedCount datagrams in a loadWindow: 1,000 a second.
	loadWindow  = 100 * time.Millisecond
	loadedCount = 100

	longPause  = 2 * time.Millisecond
	shortPause = 300 * time.Microsecond
	// promptHold is how long a latency-sensitive datagram keeps the pauses short.
	promptHold = time.Second

	readBatch = 64
	// crowdedDrain datagrams half fill the smallest usual receive buffer, so the next pause is short.
	crowdedDrain = 256
	// maxDrain bounds the time that a flood can take from a caller of Drain.
	maxDrain = 1024
)

// moderator chooses the pause after each drain. Times are since any fixed moment in the past.
type moderator struct {
	windowStart time.Duration
	count       int
	wasLoaded   bool // in the last window
	promptUntil time.Duration
}

func (m *moderator) record(now time.Duration, datagrams int, prompt bool) {
	if elapsed := now - m.windowStart; elapsed >= loadWindow {
		m.wasLoaded = time.Duration(m.count)*loadWindow >= loadedCount*elapsed
		m.windowStart, m.count = now, 0
	}
	m.count += datagrams
	if prompt {
		m.promptUntil = now + promptHold
	}
}

func (m *moderator) loaded() bool { return m.wasLoaded || m.count >= loadedCount }

func (m *moderator) pause(now time.Duration, drained int) time.Duration {
	switch {
	case drained >= maxDrain:
		return 0
	case drained >= crowdedDrain || now < m.promptUntil:
		return shortPause
	}
	return longPause
}

// pump moves datagrams from one socket to the handler, in order.
type pump struct {
	fd      int
	closing *atomic.Bool
	origin  time.Time
	timer   *pauseTimer
	pausing atomic.Bool // written under mu

	mu        sync.Mutex // held while reading and handling
	handler   Handler
	reader    *rawudp.Reader
	batch     [readBatch]Datagram
	moderator moderator
}

func newPump(fd int, closing *atomic.Bool) (*pump, error) {
	timer, err := newPauseTimer()
	if err != nil {
		return nil, err
	}
	return &pump{fd: fd, timer: timer, closing: closing, origin: time.Now(), reader: rawudp.NewReader(readBatch, datagramRoom)}, nil
}

// run handles first, if any, and what else waits. It stays for as long as the socket is loaded.
func (p *pump) run(first *Datagram) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if first != nil {
		p.batch[0] = *first
		p.handle(1)
	}
	for !p.closing.Load() {
		drained, err := p.drain()
		if err != nil {
			return os.NewSyscallError("recvmmsg", err)
		}
		now := time.Since(p.origin)
		if p.moderator.record(now, 0, false); !p.moderator.loaded() {
			break
		}
		if err := p.rest(p.moderator.pause(now, drained)); err != nil {
			return err
		}
	}
	return nil
}

func (p *pump) rest(pause time.Duration) error {
	if pause == 0 {
		return nil
	}
	p.pausing.Store(true)
	p.mu.Unlock()
	err := p.timer.sleep(pause)
	p.mu.Lock()
	p.pausing.Store(false)
	return err
}

func (p *pump) drainIfPausing() {
	if !p.pausing.Load() || !p.mu.TryLock() {
		return
	}
	defer p.mu.Unlock()
	// The loop may have left since, and gnet may hold an earlier datagram.
	if p.pausing.Load() {
		_, _ = p.drain() // the loop meets a lasting error itself
	}
}

func (p *pump) drain() (drained int, err error) {
	for n := readBatch; n == readBatch && drained < maxDrain; drained += n {
		if n, err = p.reader.Read(p.fd); n == 0 {
			break
		}
		for i := range n {
			d := &p.batch[i]
			d.Data, d.Path.Remote, d.Path.Local = p.reader.Datagram(i)
		}
		p.handle(n)
	}
	return drained, err
}

func (p *pump) handle(n int) {
	prompt := p.handler.Datagrams(p.batch[:n])
	p.moderator.record(time.Since(p.origin), n, prompt)
}
