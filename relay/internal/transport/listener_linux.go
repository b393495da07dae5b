package transport

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"

	"github.com/panjf2000/gnet/v2"
	"github.com/rs/zerolog"
	"golang.org/x/sys/unix"

	"github.com/tickrelay/tickrelay/internal/rawudp"
)

// fastListener has two sockets on one port. Game traffic arrives at gnet's. The
// side socket is bound first and exclusively, which gnet cannot do; it takes
// handshakes, with their local address and a buffer of their own, and sends everything.
type fastListener struct {
	addr       netip.AddrPort
	log        zerolog.Logger
	engine     *engine
	game, side *pump
	wakeFD     int // an eventfd that ends the side reader's poll
	sideDone   sync.WaitGroup
	close      func() error

	descriptors sync.RWMutex // read-held around any use that Close does not wait for
	closing     atomic.Bool  // written under descriptors
	owned       []int

	served     atomic.Bool
	segmenting atomic.Bool
	drops      peak
	sendErrors atomic.Uint64
}

// listenNative keeps only a raw duplicate of conn: in Go's poller, every send would wake a thread.
func listenNative(conn *net.UDPConn, o Options) (Listener, error) {
	l := &fastListener{addr: boundAddr(conn), log: o.Log}
	l.close = sync.OnceValue(l.shutDown)
	if err := errors.Join(l.open(conn, o), conn.Close()); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

func (l *fastListener) open(conn *net.UDPConn, o Options) (err error) {
	if l.wakeFD, err = l.own(unix.Eventfd(0, unix.EFD_CLOEXEC)); err != nil {
		return os.NewSyscallError("eventfd", err)
	}
	if err = configurePortable(conn, o); err != nil {
		return err
	}
	var sideFD int
	if err = withDescriptor(conn, func(fd int) (err error) {
		sideFD, err = l.own(unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0))
		return os.NewSyscallError("dup", err)
	}); err != nil {
		return err
	}
	if err = unix.SetsockoptInt(sideFD, unix.SOL_SOCKET, unix.SO_REUSEPORT, 1); err != nil {
		return os.NewSyscallError("setsockopt", err)
	}
	if l.engine, err = bindEngine(l.addr, o.Log); err != nil {
		return err
	}
	if err = steer(sideFD); err != nil {
		o.Log.Warn().Err(err).Msg("cannot give handshakes their own socket: on a host with several addresses, listen on one of them")
	}
	gameFD, err := l.own(l.engine.handle.Dup())
	if err != nil {
		return err
	}
	sizeBuffer(gameFD, unix.SO_RCVBUF, "", o.BufferBytes, zerolog.Nop()) // the side socket has warned already
	if l.side, err = newPump(sideFD, &l.closing); err != nil {
		return err
	}
	if l.game, err = newPump(gameFD, &l.closing); err != nil {
		return err
	}
	l.engine.pump = l.game
	_, err = unix.GetsockoptInt(sideFD, unix.IPPROTO_UDP, unix.UDP_SEGMENT)
	l.segmenting.Store(err == nil)
	return nil
}

func (l *fastListener) own(fd int, err error) (int, error) {
	if err == nil {
		l.owned = append(l.owned, fd)
	}
	return fd, err
}

func (l *fastListener) Addr() netip.AddrPort { return l.addr }
func (l *fastListener) Drain()               { l.game.drainIfPausing() }
func (l *fastListener) NewSender() Sender    { return newBatchSender(l) }
func (l *fastListener) SendErrors() uint64   { return l.sendErrors.Load() }
func (l *fastListener) Close() error         { return l.close() }

func (l *fastListener) KernelDrops() uint64 {
	var drops uint64
	l.whileOpen(func() { drops = rawudp.Drops(l.game.fd) + rawudp.Drops(l.side.fd) })
	return l.drops.raise(drops)
}

// whileOpen runs use unless Close has begun, and holds Close off meanwhile.
func (l *fastListener) whileOpen(use func()) {
	l.descriptors.RLock()
	defer l.descriptors.RUnlock()
	if !l.closing.Load() {
		use()
	}
}

func (l *fastListener) Serve(h Handler) error {
	if l.served.Swap(true) {
		return errServedTwice
	}
	sideErr := make(chan error, 1)
	l.whileOpen(func() {
		l.game.handler, l.side.handler = h, h
		l.engine.release <- gnet.None
		l.sideDone.Go(func() { sideErr <- l.readSide() })
	})
	var err error
	select {
	case err = <-sideErr:
	case <-l.engine.done:
		err = l.engine.err
	}
	if l.closing.Load() {
		err = nil
	} else if err == nil {
		err = errors.New("the event loop stopped") // gnet gives the cause only to its logger
	}
	_ = l.Close() // one socket is of no use without the other; a caller's Close gets the same result
	if err != nil {
		return fmt.Errorf("receive on %s: %w", l.addr, err)
	}
	return nil
}

func (l *fastListener) readSide() error {
	watched := []unix.PollFd{{Fd: int32(l.side.fd), Events: unix.POLLIN}, {Fd: int32(l.wakeFD), Events: unix.POLLIN}}
	for !l.closing.Load() {
		if _, err := unix.Poll(watched, -1); err != nil && !errors.Is(err, unix.EINTR) {
			return os.NewSyscallError("poll", err)
		}
		if err := l.side.run(nil); err != nil {
			return err
		}
	}
	return nil
}

func (l *fastListener) shutDown() (err error) {
	if l.game != nil {
		l.KernelDrops()
	}
	l.descriptors.Lock()
	l.closing.Store(true)
	l.descriptors.Unlock()
	if l.engine != nil {
		_, err = unix.Write(l.wakeFD, []byte{1, 0, 0, 0, 0, 0, 0, 0})
		l.engine.stop()
		l.sideDone.Wait()
	}
	for _, p := range []*pump{l.game, l.side} {
		if p != nil {
			err = errors.Join(err, p.timer.file.Close())
		}
	}
	for _, fd := range l.owned {
		err = errors.Join(err, unix.Close(fd))
	}
	return err
}
