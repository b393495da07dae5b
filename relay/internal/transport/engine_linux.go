package transport

import (
	"context"
	"errors"
	"fmt"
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

// engine is a gnet loop that binds at once, and reads only when released.
type engine struct {
	gnet.BuiltinEventEngine
	url     string
	handle  gnet.Engine
	pump    *pump
	bound   chan struct{}
	release chan gnet.Action // takes one value
	done    chan struct{}
	err     error // set before done is closed
}

// bindEngine returns once gnet has bound addr.
func bindEngine(addr netip.AddrPort, log zerolog.Logger) (*engine, error) {
	e := &engine{bound: make(chan struct{}), release: make(chan gnet.Action, 1), done: make(chan struct{})}
	url := "udp://" + addr.String()
	if addr.Addr() == netip.IPv6Unspecified() {
		url = fmt.Sprintf("udp://:%d", addr.Port()) // gnet takes [::] to mean IPv6 only
	}

	// gnet announces itself on standard output unless given a logger, which it
	// then installs for the whole process. Put the old one back as soon as it has spoken.
	bootMu.Lock()
	defer bootMu.Unlock()
	defer logging.SetDefaultLoggerAndFlusher(logging.GetDefaultLogger(), logging.GetDefaultFlusher())

	go func() {
		defer close(e.done)
		err := gnet.Run(e, url, gnet.WithNumEventLoop(1), gnet.WithReadBufferCap(datagramRoom), gnet.WithLogger(engineLog{log}))
		e.err = errors.Join(e.err, err)
	}()
	select {
	case <-e.bound:
		e.url = url
		return e, nil
	case <-e.done:
		return nil, e.err
	}
}

// stop works whether or not the loop was released.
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
	_ = gnet.Stop(ctx, e.url) //nolint:staticcheck // nothing else removes an engine from gnet's global table
}

func (e *engine) OnBoot(handle gnet.Engine) gnet.Action {
	e.handle = handle
	close(e.bound)
	return <-e.release
}

func (e *engine) OnTraffic(c gnet.Conn) gnet.Action {
	data, _ := c.Next(-1) // taking all there is cannot fail
	first := Datagram{Path{Remote: remoteOf(c)}, data[:min(len(data), datagramRoom)]}
	if e.err = e.pump.run(&first); e.err != nil || e.pump.closing.Load() {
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
