// Package relay is the tickrelay server, for embedding in a program. Several relays can run in one process,
// where they share only pools of spare buffers. A relay logs nothing unless given a logger.
//
// Datagrams go from the socket's loop into the ring buffer of their session's room. A worker drains the
// ring at each tick, encodes the room's snapshot once, and sends it through each member's bounded queue.
// docs/embedding.md is the guide.
package relay

import (
	"crypto/rand"
	"errors"
	"net/netip"
	"time"

	"github.com/tickrelay/tickrelay/internal/normal"
	"github.com/tickrelay/tickrelay/internal/player"
	"github.com/tickrelay/tickrelay/internal/recording"
	"github.com/tickrelay/tickrelay/internal/session"
	"github.com/tickrelay/tickrelay/relay/internal/directory"
	"github.com/tickrelay/tickrelay/relay/internal/engine"
	"github.com/tickrelay/tickrelay/relay/internal/seam"
	"github.com/tickrelay/tickrelay/relay/internal/transport"
)

// carrier keeps the embedded field unexported.
type carrier = seam.Carrier

// Server is a relay. Its methods are safe for concurrent use.
type Server struct {
	carrier
	pipeline
	lifecycle
	store       *store // nil without a rooms file
	restoration restoration
	node        nodeState
}

// Listen binds the address. The relay answers once [Server.Serve] runs.
func Listen(config Config) (*Server, error) {
	config, err := config.WithDefaults()
	if err != nil {
		return nil, err
	}
	listener, err := transport.Listen(transport.Options{
		Address: config.Address, Portable: config.PortableIO, BufferBytes: config.SocketBuffer, Log: config.log(),
		Workers: config.Workers, MaxSessions: config.MaxSessions,
	})
	if err != nil {
		return nil, err
	}
	began := time.Now()
	spawn := func(work func()) { go work() }
	s, err := newServer(config, engine.Environment{
		Listener: listener, Random: rand.Reader, Go: spawn, GoBlocking: spawn,
		Clock: func() time.Duration { return time.Since(began) + time.Second }, // 0 often stands for "not yet"
	})
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return s, nil
}

// newServer takes a config with its defaults filled in.
func newServer(config Config, env engine.Environment) (*Server, error) {
	s := &Server{lifecycle: lifecycle{closeAsked: make(chan struct{}), stopped: make(chan struct{})}}
	if err := s.assemble(config, env); err != nil {
		return nil, err
	}
	s.carrier = seam.Carry(&seam.Core{
		Meter: s.buffered, Counters: &s.counters, Overload: s.engine.Overload(), Receive: s.ingress.FromStream, JoinCluster: s.joinCluster,
		BeforePasses: s.engine.BeforePasses, Clock: env.Clock, Connect: s.gate.Connect, Log: config.log(),
		Record: func(room any) (*recording.Tap, func(), error) { return room.(*Room).inner.Record() },
		Entry:  func(room any) *directory.Entry { return room.(*Room).inner.Entry() },

		MeasureIfQuiet: func(room any) { room.(*Room).inner.MeasureIfQuiet() },
	})
	return s, nil
}

// assemble builds the pipeline, for the key and the clients that a rooms file may bring.
func (s *Server) assemble(config Config, env engine.Environment) (err error) {
	if config.RoomsFile == "" {
		return s.build(config, env, 0)
	}
	if s.store, err = openStore(&config, &s.counters); err != nil {
		return err
	}
	s.restoration.read(s.store.file, &env, config.Workers)
	hasOwnKey := config.Key != nil
	if found := s.restoration.found; !hasOwnKey && found != nil && len(found.Key) > 0 {
		config.Key = &Key{[session.KeySize]byte(found.Key)}
	}
	if err := s.build(config, env, s.restoration.clients); err != nil {
		s.store.file.Close()
		return err
	}
	if !hasOwnKey {
		s.store.key = s.config.Key.private[:]
	}
	return nil
}

// Addr returns the address that is bound.
func (s *Server) Addr() netip.AddrPort { return s.env.Listener.Addr() }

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

// CreateRoom opens a room. Unless the spec gives it a time to live, it stays until it is closed.
//
// In a cluster the room opens on this node, and the call waits a few seconds at most for the directory
// to grant its name and code. A hook that must not block calls it from a goroutine of its own there.
//
// If a room of that game and name was restored from [Config.RoomsFile], the first call returns it as it is, so that a
// program starts the same way each time. Once the relay serves, that holds only for rooms that no client created.
func (s *Server) CreateRoom(spec RoomSpec) (*Room, error) {
	if restored := s.adoptRestored(normal.Name(spec.Game), normal.Name(spec.Name)); restored != nil {
		return roomOf(restored), nil
	}
	r, err := s.engine.CreateRoom(engine.RoomSpec(spec))
	if err != nil {
		return nil, err
	}
	return roomOf(r), nil
}

// Room returns the open room of that game and name, or nil.
func (s *Server) Room(game, name string) *Room {
	entry := s.engine.Directory().Named(normal.Name(game), normal.Name(name))
	if entry == nil {
		return nil
	}
	return roomOf(engine.RoomOf(entry))
}

// Rooms returns every open room, by game and name.
func (s *Server) Rooms() []*Room {
	var rooms []*Room
	for _, entry := range s.engine.Directory().All() {
		rooms = append(rooms, roomOf(engine.RoomOf(entry)))
	}
	return rooms
}

// SessionsOf returns the open sessions of a user who has signed in, in no order.
func (s *Server) SessionsOf(user string) []*Session {
	var sessions []*Session
	for _, inner := range s.engine.SessionsOf(user) {
		sessions = append(sessions, sessionOf(inner))
	}
	return sessions
}
