package transport

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"strconv"
	"sync"

	"github.com/panjf2000/gnet/v2"
	"github.com/panjf2000/gnet/v2/pkg/logging"
	"github.com/rs/zerolog"
)

// bootMu serialises the loan of gnet's process-wide logger.
var bootMu sync.Mutex

// engine is a gnet loop on a lane's two sockets. It binds at once, and reads only when started.
type engine struct {
	gnet.BuiltinEventEngine
	addresses []string
	handle    gnet.Engine
	lane      *lane
	bound     chan struct{}
	release   chan gnet.Action // takes one value
	ended     chan<- error     // set before the release, if it is started
	done      chan struct{}
	err       error // set before done is closed
}

// bindEngine returns once gnet has bound addr twice.
func bindEngine(addr netip.AddrPort, lane *lane, log zerolog.Logger) (*engine, error) {
	e := &engine{lane: lane, bound: make(chan struct{}), release: make(chan gnet.Action, 1), done: make(chan struct{})}
	host := addr.Addr().String()
	if addr.Addr() == netip.IPv6Unspecified() {
		host = "" // gnet takes [::] to mean IPv6 only
	}
	// gnet tells its sockets apart by their addresses' text, so the second port gets a leading zero.
	port := strconv.Itoa(int(addr.Port()))
	e.addresses = []string{net.JoinHostPort(host, port), net.JoinHostPort(host, "0"+port)}

	// gnet announces itself on standard output unless given a logger, which it
	// then installs for the whole process. Put the old one back as soon as it has spoken.
	bootMu.Lock()
	defer bootMu.Unlock()
	defer logging.SetDefaultLoggerAndFlusher(logging.GetDefaultLogger(), logging.GetDefaultFlusher())

	go func() {
		defer close(e.done)
		err := gnet.Rotate(e, e.urls(), gnet.WithNumEventLoop(1), gnet.WithReadBufferCap(datagramRoom), gnet.WithLogger(engineLog{log}))
		e.err = errors.Join(e.err, err)
		if e.ended != nil {
			e.ended <- e.err
		}
	}()
	select {
	case <-e.bound:
		return e, nil
	case <-e.done:
		return nil, e.err
	}
}

func (e *engine) urls() []string {
	return []string{"udp://" + e.addresses[0], "udp://" + e.addresses[1]}
}

// duplicate returns a descriptor of the first or the second socket.
func (e *engine) duplicate(socket int) (int, error) {
	return e.handle.DupListener("udp", e.addresses[socket])
}

// start lets the loop read. When it ends, it says why.
func (e *engine) start(ended chan<- error) {
	e.ended = ended
	e.release <- gnet.None
}

// stop works whether or not the loop was started.
func (e *engine) stop() {
	select {
	case e.release <- gnet.Shutdown:
	default:
	}
	// With a live context, Stop polls for half a second.
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	_ = e.handle.Stop(ctx)
	<-e.done
	for _, url := range e.urls() {
		_ = gnet.Stop(ctx, url) //nolint:staticcheck // nothing else removes an engine from gnet's global table
	}
}

func (e *engine) OnBoot(handle gnet.Engine) gnet.Action {
	e.handle = handle
	close(e.bound)
	return <-e.release
}

func (e *engine) OnTraffic(c gnet.Conn) gnet.Action {
	data, _ := c.Next(-1) // taking all there is cannot fail
	e.err = e.lane.run(Datagram{Path: Path{Remote: remoteOf(c)}, Data: data[:min(len(data), datagramRoom)]})
	if e.err != nil || e.lane.closing.Load() {
		return gnet.Shutdown
	}
	return gnet.None
}

// remoteOf names a zone by its index, as rawudp does, so that one client has one address.
func remoteOf(c gnet.Conn) netip.AddrPort {
	remote := unmapped(c.RemoteAddr().(*net.UDPAddr).AddrPort())
	if zone := remote.Addr().Zone(); zone != "" {
		if link, err := net.InterfaceByName(zone); err == nil {
			return netip.AddrPortFrom(remote.Addr().WithZone(strconv.Itoa(link.Index)), remote.Port())
		}
	}
	return remote
}

// engineLog passes on gnet's complaints and drops its chatter.
type engineLog struct{ log zerolog.Logger }

func (engineLog) Debugf(string, ...any)               {}
func (engineLog) Infof(string, ...any)                {}
func (l engineLog) Warnf(format string, args ...any)  { l.log.Warn().Msgf(format, args...) }
func (l engineLog) Errorf(format string, args ...any) { l.log.Error().Msgf(format, args...) }
func (l engineLog) Fatalf(format string, args ...any) { l.Errorf(format, args...) }
