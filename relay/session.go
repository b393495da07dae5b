package relay

import (
	"container/list"
	"context"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tickrelay/tickrelay/backpressure"
	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/session"
	"github.com/tickrelay/tickrelay/room"
)

// farewellLinger is how long a client that is dismissed in good order has to take its reliable data.
const farewellLinger = 5 * time.Second

type phase uint8

const (
	greeting phase = iota // its connect request is not accepted yet
	active
	draining // it closes when the client has its reliable data
	closed   // it answers any packet with its close, for a while
	gone
)

// Session is one client's encrypted connection. Its methods are safe for concurrent use.
type Session struct {
	server *Server
	id     uint64
	home   atomic.Pointer[cell] // whose worker owns it; nil while it is half open
	inRing atomic.Int32

	// The ingress side, and what other goroutines may read. The worker reads path without the lock.
	mu                     sync.Mutex
	opener                 session.Opener
	packetQuota, byteQuota backpressure.Quota
	path                   path
	identity               identity
	stats                  SessionStats

	// These belong to the worker.
	due       time.Duration
	heard     time.Duration
	published time.Duration // its stats
	member    *room.Member
	phase     phase
	settled   bool // its home has run its adoption
	lagging   bool
	metered   int32 // what it has added to the relay's buffered bytes
	pong      pong  // a second one that waits is in rare
	rare      *pendingWork
	conn      session.Conn

	requests backpressure.Quota

	began  time.Duration
	listed *list.Element // these two belong to the session table's lock
	prefix network
	data   slots
}

type identity struct {
	name, game, version string
	user                string
	rooms               []string // allowed; nil for all
}

// pendingWork is what few sessions have at any time, kept apart so that idle ones stay small.
type pendingWork struct {
	cancel   context.CancelFunc // of the hook that runs for it
	deferred []*codec.Control   // requests that wait for that hook, or for a handover
	seat     *seat              // in the room that it is moving to
	probe    *probe
	pong     pong
	reason   *codec.Error // why it closes
	until    time.Duration
	echoes   uint8 // closes still to send
}

func newSession(server *Server, keys *session.Keys, from path) *Session {
	s := &Session{server: server, id: keys.ID, path: from}
	s.opener.Init(keys, true)
	s.conn.Init(server.now(), keys, &server.options)
	return s
}

func (s *Session) pending() *pendingWork {
	if s.rare == nil {
		s.rare = new(pendingWork)
	}
	return s.rare
}

func (s *Session) who() identity {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.identity
}

// Name returns the name that the client chose. Anyone can choose any name.
func (s *Session) Name() string { return s.who().name }

// User returns the identity that the connect hook verified, or "".
func (s *Session) User() string { return s.who().user }

// Game returns the name and the version of the client's game.
func (s *Session) Game() (name, version string) {
	who := s.who()
	return who.game, who.version
}

// Addr returns the client's current address.
func (s *Session) Addr() netip.AddrPort {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.path.Remote
}

// Stats returns the figures of the client's link and queues.
func (s *Session) Stats() SessionStats {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stats
}

// Close ends the session, after up to 5 s for the client to take its reliable data. The client and
// the other members are told the reason.
func (s *Session) Close(reason codec.Reason) {
	refusal := s.server.refusalOf(reason)
	s.post(func(now time.Duration) { s.closeAfterDrain(now, refusal, farewellLinger) })
}

// Redirect sends the client to another relay.
func (s *Session) Redirect(to Redirect) error {
	message, err := to.control()
	if err == nil {
		s.post(func(now time.Duration) { s.redirect(now, message) })
	}
	return err
}

// post runs a command on whichever worker owns the session by then.
func (s *Session) post(command func(now time.Duration)) {
	home := s.home.Load()
	home.post(func(now time.Duration) {
		if s.home.Load() != home || !s.settled {
			s.post(command)
			return
		}
		s.due = now
		command(now)
	})
}

// tell queues a control message.
func (s *Session) tell(now time.Duration, message *codec.Control, ordering backpressure.Ordering) {
	if s.phase < closed {
		run := message.Run()
		s.conn.Queue.PushControl(now, run.All(), ordering)
		run.Release()
		s.due = now
	}
}

// misplaced reports whether the session belongs in another cell, or in none.
func (s *Session) misplaced() bool {
	return s.phase == gone || s.member == nil && (s.home.Load().room != nil || s.readyToEnter())
}

// readyToEnter waits for the old room's data to go first, since the new room's must follow "left".
func (s *Session) readyToEnter() bool {
	return s.rare != nil && s.rare.seat != nil && s.conn.Queue.Empty()
}

// moveIfMisplaced hands the session over, and reports whether it did.
func (s *Session) moveIfMisplaced() bool {
	switch {
	case !s.misplaced():
		return false
	case s.phase == gone:
		s.server.sessions.remove(s)
	case s.readyToEnter():
		s.rare.seat.room.cell.adopt(s, s.enter)
	default:
		s.server.lobbyOf(s).adopt(s, nil)
	}
	return true
}
