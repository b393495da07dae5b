package steer

import (
	"fmt"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/tickrelay/tickrelay/internal/session"
)

// What both programs know of the group and of a datagram.
const (
	sideSocket      = 0
	firstLaneSocket = 1
	socketsPerLane  = 2

	sideFlags   = session.FlagLong | session.FlagAstray
	promptShift = 2 // turns session.FlagPrompt into 1
	flagsOffset = 0
	idOffset    = 1
	idSize      = 8
)

// Options configure [Attach].
type Options struct {
	// MaxSessions bounds the table. The kernel takes 16 bytes for each at the start, rounded up to
	// a power of two, and the rest of an entry when it is assigned. Zero means no table.
	MaxSessions int
	// Classic forces the program that needs no privilege, for tests.
	Classic bool
}

// Table says which lane gets each session's packets.
// It is safe for concurrent use, also during and after Close.
type Table struct {
	lanes int
	exact bool

	mu     sync.RWMutex // keeps Close from freeing the descriptor while a call uses it
	routes *routeMap    // nil under the classic program, and once closed
}

// Attach steers the group of sideFD, of whose lanes the first must be bound already.
// It falls back to the classic program when the kernel refuses eBPF for any reason.
func Attach(sideFD, lanes int, options Options) (*Table, error) {
	if lanes < 1 {
		return nil, fmt.Errorf("steer datagrams to %d lanes: there must be at least one", lanes)
	}
	hasChoice := lanes > 1
	if hasChoice && !options.Classic {
		routes, err := attachExact(sideFD, options.MaxSessions)
		if err == nil {
			return &Table{lanes: lanes, exact: true, routes: routes}, nil
		}
	}
	if err := attachClassic(sideFD, lanes); err != nil {
		return nil, err
	}
	return &Table{lanes: lanes, exact: !hasChoice}, nil
}

// Exact reports whether a session's packets go to the socket that [Table.Assign] named.
func (t *Table) Exact() bool { return t.exact }

// Assign sends the packets of id to a lane, counted from 0. It ignores a socket that the
// group lacks. An ID that was never assigned, or that found the table full, goes to lane 0.
// Packets that are already queued stay where they are.
func (t *Table) Assign(id uint64, lane int) {
	if lane < 0 || lane >= t.lanes {
		return
	}
	t.mu.RLock()
	defer t.mu.RUnlock()
	if t.routes != nil {
		_ = t.routes.put(id, uint32(firstLaneSocket+socketsPerLane*lane)) // without it, the packets still arrive
	}
}

// Forget frees the place of id in the table.
func (t *Table) Forget(id uint64) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if t.routes != nil {
		_ = t.routes.remove(id) // fails only if it had none
	}
}

// Close ends changes to the table. The kernel steers by it until the sockets close.
func (t *Table) Close() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.routes == nil {
		return nil
	}
	fd := t.routes.fd
	t.routes = nil
	return unix.Close(fd)
}
