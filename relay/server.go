// Package relay is the tickrelay server, for embedding in a program. It has no global state, and logs
// nothing unless given a logger.
//
// Datagrams go from the socket's loop into the ring buffer of their session's room. A worker drains the
// ring at each tick, encodes the room's snapshot once, and sends it through each member's bounded queue.
// docs/embedding.md is the guide.
package relay

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/tickrelay/tickrelay/backpressure"
	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/player"
	"github.com/tickrelay/tickrelay/internal/session"
	"github.com/tickrelay/tickrelay/relay/internal/meter"
	"github.com/tickrelay/tickrelay/relay/internal/seam"
	"github.com/tickrelay/tickrelay/relay/internal/transport"
	"github.com/tickrelay/tickrelay/room"
)

const (
	lobbySize = 256 // sessions in no room share lobbies, each of which a pass scans whole
	// maxSendRate is more than any game needs, and keeps one download from taking a worker.
	maxSendRate  = 64 << 20
	housekeeping = time.Second
)

// environment is everything that a simulation replaces.
type environment struct {
	listener transport.Listener
	now      func() time.Duration
	random   io.Reader
	spawn    func(func())
}

// carrier keeps the embedded field unexported.
type carrier = seam.Carrier

// Server is a relay. Its methods are safe for concurrent use.
type Server struct {
	carrier
	environment
	config  Config
	log     zerolog.Logger
	noisy   zerolog.Logger // for what a client can cause at will
	limits  room.Limits
	options session.Options
	uploads struct{ packets, bytes backpressure.Rate }

	responder  *session.Responder
	handshakes handshakes
	sessions   sessionTable
	directory  directory
	workers    []*worker
	lobbies    []*cell
	replies    replies

	counters      meter.Counters
	closes        meter.Closes
	buffered      *meter.Meter
	blockingHooks atomic.Int64
	lifecycle
}

// Listen binds the address. The relay answers once [Server.Serve] runs.
func Listen(config Config) (*Server, error) {
	config, err := config.WithDefaults()
	if err != nil {
		return nil, err
	}
	options := transport.Options{Address: config.Address, Portable: config.PortableIO, BufferBytes: config.SocketBuffer, Log: zerolog.Nop()}
	if config.Logger != nil {
		options.Log = *config.Logger
	}
	listener, err := transport.Listen(options)
	if err != nil {
		return nil, err
	}
	began := time.Now()
	s, err := newServer(config, environment{
		listener: listener, random: rand.Reader,
		now:   func() time.Duration { return time.Since(began) + time.Second },
		spawn: func(work func()) { go work() },
	})
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return s, nil
}

// newServer takes a config with its defaults filled in.
func newServer(config Config, env environment) (*Server, error) {
	if config.Key == nil {
		config.Key = new(Key)
		if _, err := io.ReadFull(env.random, config.Key.private[:]); err != nil {
			return nil, err
		}
	}
	responder, err := session.NewResponder(config.Key.private, config.Node, env.random)
	if err != nil {
		return nil, err
	}
	s := &Server{environment: env, config: config, log: zerolog.Nop(), responder: responder, buffered: meter.New(config.MaxBuffered)}
	s.carrier = seam.Carry(&seam.Core{Meter: s.buffered, Counters: &s.counters, Receive: s.receiveStream, JoinCluster: s.joinCluster})
	if config.Logger != nil {
		s.log = *config.Logger
	}
	s.noisy = s.log.Sample(&zerolog.BurstSampler{Burst: 20, Period: 10 * time.Second})
	burst := func(perSecond int) backpressure.Rate {
		return backpressure.Rate{PerSecond: float64(perSecond), Burst: 2 * float64(perSecond)}
	}
	s.limits = room.Limits{
		Limits: config.clientLimits(), StateBytes: config.MaxRoomState, Backlog: config.MaxBacklog, Groups: config.MaxGroups,
		Messages: burst(config.MessageRate), FanOut: burst(config.FanOutRate), Memory: int64(config.MaxBuffered), Buffered: s.buffered.Account(),
	}
	s.options = session.Options{Limits: s.limits.Limits, MaxRate: maxSendRate}
	// Clients pace themselves to the upload rate. The margin is for their acknowledgements.
	s.uploads.bytes, s.uploads.packets = burst(config.UploadRate+config.UploadRate/4), burst(max(4000, config.UploadRate/256))
	s.init()
	s.handshakes.init()
	s.directory.init()
	s.replies.output.init(s)
	for i := range config.Workers {
		s.workers = append(s.workers, newWorker(s, i))
	}
	for i := range max(config.Workers, (config.MaxSessions+lobbySize-1)/lobbySize) {
		s.lobbies = append(s.lobbies, newCell(s.workers[i%len(s.workers)], nil))
	}
	return s, nil
}

// Addr returns the address that is bound.
func (s *Server) Addr() netip.AddrPort { return s.listener.Addr() }

// PublicKey returns the key that clients pin.
func (s *Server) PublicKey() string { return player.FormatKey(s.responder.PublicKey()) }

// URL returns tickrelay://KEY@host:port. For a wildcard bind the host is loopback.
func (s *Server) URL() string {
	addr := s.Addr()
	if addr.Addr().IsUnspecified() {
		addr = netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), addr.Port())
	}
	return player.FormatAddress(addr.String(), s.responder.PublicKey())
}

// Serve runs the relay until ctx ends or [Server.Close] is called, and then returns nil. Clients are
// closed with "shutdown".
func (s *Server) Serve(ctx context.Context) error {
	if !s.served.CompareAndSwap(false, true) {
		if s.closing.Load() {
			return nil
		}
		return errors.New("relay: Serve was called twice")
	}
	var working, running sync.WaitGroup
	stop, failed := make(chan struct{}), make(chan error, 1)
	for _, w := range s.workers {
		working.Go(func() { w.loop(stop) })
	}
	for range max(1, len(s.workers)/4) {
		running.Go(func() { s.acceptHandshakes(stop) })
	}
	running.Go(func() { failed <- s.listener.Serve((*ingress)(s)) })

	var err error
	ticker := time.NewTicker(housekeeping)
	defer ticker.Stop()
	for serving := true; serving; {
		select {
		case <-ticker.C:
			s.keepHouse(s.now())
			continue
		case <-ctx.Done():
		case <-s.closeAsked:
		case err = <-failed:
		}
		serving = false
	}
	s.shutDown()
	close(stop)
	working.Wait() // a session counts as closed before its worker has sent the close
	err = errors.Join(err, s.listener.Close())
	running.Wait()
	close(s.stopped)
	return err
}

func (s *Server) keepHouse(now time.Duration) {
	s.expireHandshakes(now)
	s.directory.forgetGuesses(now)
	if s.buffered.Account().Load() > s.limits.Memory {
		s.closeLargestHolders()
	}
}

// closeLargestHolders runs when refusing growth has not brought the relay back under its limit.
func (s *Server) closeLargestHolders() {
	const mostAtOnce = 64
	excess, closed := int(s.buffered.Account().Load()-s.limits.Memory), map[*Session]bool{}
	for excess > 0 && len(closed) < mostAtOnce {
		var largest *Session
		most := 16 << 10 // closing a smaller one would not help
		for _, candidate := range s.sessions.all() {
			stats := candidate.Stats()
			if held := stats.Backlog + stats.Held; held > most && !closed[candidate] {
				largest, most = candidate, held
			}
		}
		if largest == nil {
			return
		}
		closed[largest], excess = true, excess-most
		largest.post(func(now time.Duration) {
			largest.close(now, codec.OutOfMemory.With("the relay is out of buffer memory, and this session held the most"))
		})
	}
}
