// Package engine runs rooms and sessions. Its unit is the cell: a ring, the sessions whose packets go to
// it, and a room unless it is a lobby. One pass of a cell drains, applies, ticks and flushes; cell.go is
// the place to start reading.
//
// A cell's worker alone changes its room and its sessions. Exported methods are safe for concurrent use
// unless they say otherwise: they read what the worker has published, post a command to it, or, in read.go,
// look at a room between its passes.
package engine

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/tickrelay/tickrelay/backpressure"
	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/session"
	"github.com/tickrelay/tickrelay/relay/internal/clusterlink"
	"github.com/tickrelay/tickrelay/relay/internal/directory"
	"github.com/tickrelay/tickrelay/relay/internal/framing"
	"github.com/tickrelay/tickrelay/relay/internal/meter"
	"github.com/tickrelay/tickrelay/relay/internal/sched"
	"github.com/tickrelay/tickrelay/relay/internal/transport"
	"github.com/tickrelay/tickrelay/room"
)

const (
	// maxSendRate is more than any game needs, and keeps one download from taking a worker.
	maxSendRate = 64 << 20
	// What a client can cause at will gets this many lines of log in each period.
	clientLogBurst  = 20
	clientLogPeriod = 10 * time.Second
)

// Environment is everything that a simulation replaces.
type Environment struct {
	Listener transport.Listener
	Clock    func() time.Duration
	Random   io.Reader
	// Go starts short work on another goroutine, and GoBlocking work that may wait for a hook or a network.
	Go, GoBlocking func(work func())
}

// Config holds the settings of relay.Config that concern the engine, with their defaults filled in.
type Config struct {
	Environment
	Hooks  Hooks
	Log    zerolog.Logger
	Trace  *zerolog.Logger // nil unless each datagram should be logged
	Meter  *meter.Meter
	Limits *room.Limits
	// Counters are for what any goroutine may count.
	Counters *meter.Counters

	Workers, MaxSessions, MaxSessionsPerAddress int
	TickRate, MaxRoomSize, MaxRooms             int
	ServerRoomsOnly                             bool
	ReservedProperties                          codec.Properties
	// SavesRooms says that rooms may outlive the process even outside a cluster, so that members need passes.
	SavesRooms bool
	Identity   string // short, the same after a restart, and unlike that of other relays

	MaxEmptyRoomTTL, MaxBacklogAge, AwayAfter, SeatTimeout, HookTimeout time.Duration
}

// Bursting returns a rate that allows two seconds' worth at once.
func Bursting(perSecond int) backpressure.Rate {
	return backpressure.Rate{PerSecond: float64(perSecond), Burst: 2 * float64(perSecond)}
}

// shared is what all cells of a relay have in common.
type shared struct {
	Config
	logs        logs
	connOptions session.Options
	framing     framing.Config
	pulse       sched.Pulse
	closes      meter.Closes
	uploads     uploads
	draining    atomic.Bool
	awaited     Awaited
	drainEnd    drainEnd // of every session
	vacancies   vacancies
	openRooms   atomic.Int64 // whose last hooks have not run yet
	recordings  atomic.Int64
	users       users

	workers    workers
	readers    readers
	lobbies    lobbies
	background background
	local      *directory.Local
	directory  directory.Directory // local, unless the relay joined a cluster before it served
}

// Engine is the rooms, lobbies and workers of one relay.
type Engine struct {
	shared   shared
	overload sched.Overload
	// overBudget is since when the meter has been over its limit, or 0. It belongs to the caller of [Engine.Beat].
	overBudget time.Duration
}

// New returns an engine whose workers do not run yet.
func New(config Config) *Engine {
	e := new(Engine)
	s := &e.shared
	s.Config = config
	s.logs = logs{all: config.Log, ofClients: config.Log.Sample(&zerolog.BurstSampler{Burst: clientLogBurst, Period: clientLogPeriod})}
	s.connOptions = session.Options{Limits: config.Limits.Limits, MaxRate: maxSendRate, IsMemoryTight: config.Meter.HalfFull}
	s.framing = framing.Config{Limits: config.Limits.Limits, Meter: config.Meter, Counters: config.Counters}
	s.background.init(&s.Config)
	s.local = directory.NewLocal(directory.Config{
		MaxRooms: config.MaxRooms, MaxSessionsPerAddress: config.MaxSessionsPerAddress,
		Clock: config.Clock, Random: config.Random, Draining: s.draining.Load, Overloaded: e.overload.Active,
	})
	s.directory = s.local
	for index := range config.Workers {
		s.workers = append(s.workers, newWorker(s, index))
	}
	s.lobbies.init(s.workers, config.MaxSessions)
	return e
}

// Workers returns the workers, for the caller to run.
func (e *Engine) Workers() []*sched.Worker {
	all := make([]*sched.Worker, len(e.shared.workers))
	for i, w := range e.shared.workers {
		all[i] = w.Worker
	}
	return all
}

// Counters returns those of each worker.
func (e *Engine) Counters() []*meter.Counters {
	all := make([]*meter.Counters, len(e.shared.workers))
	for i, w := range e.shared.workers {
		all[i] = &w.counters
	}
	return all
}

// Closes returns the count of sessions that have ended.
func (e *Engine) Closes() *meter.Closes { return &e.shared.closes }

// BaselineBytes returns the memory that all rooms keep for deltas.
func (e *Engine) BaselineBytes() int { return int(roomPlumbing.BaselineBytes(e.shared.Limits)) }

// Overload returns the verdict on the workers.
func (e *Engine) Overload() *sched.Overload { return &e.overload }

// Directory returns the directory of this relay's own rooms. Each entry's Room is a *[Room].
func (e *Engine) Directory() *directory.Local { return e.shared.local }

// JoinCluster must be called before the workers run.
func (e *Engine) JoinCluster(cluster clusterlink.Directory) (*directory.Clustered, error) {
	s := &e.shared
	if s.directory.Remote() || s.local.Count() > 0 {
		return nil, ErrLateForCluster
	}
	clustered := directory.NewClustered(s.local, cluster)
	s.directory = clustered
	return clustered, nil
}

// ErrLateForCluster refuses [Engine.JoinCluster].
var ErrLateForCluster = errors.New("a relay joins a cluster once, before it serves or creates a room")

// InitSession readies a session whose handshake is answered. It belongs to no cell until [Engine.Admit].
func (e *Engine) InitSession(s *Session, keys *session.Keys, from transport.Route, keeper Keeper) {
	s.keeper = keeper
	s.link.route.current = from
	s.link.conn.Init(e.shared.Clock(), keys, &e.shared.connOptions)
}

// Admit puts a session in a lobby, and closes it there unless refusal is "". The relay has that many sessions.
func (e *Engine) Admit(at time.Duration, s *Session, refusal codec.Reason, sessions int) {
	lobbies := &e.shared.lobbies
	lobbies.fit(sessions)
	lobby := lobbies.of(s.ID())
	lobby.adopt(s, func(now time.Duration) {
		s.watchdog.start(lobby.pauses.Running(at))
		if refusal != "" {
			s.close(now, &codec.Error{Reason: refusal})
		}
	})
}

// CreateRoom opens a room of the server's own.
func (e *Engine) CreateRoom(spec RoomSpec) (*Room, error) {
	r, err := newRoom(&e.shared, spec, true)
	if err != nil {
		return nil, err
	}
	if _, err := e.shared.directory.Open(context.Background(), r.entry, nil); err != nil {
		return nil, err
	}
	r.announce()
	r.cell.post(r.beginExpiry)
	return r, nil
}
