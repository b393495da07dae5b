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
	firstGameSocket = 1

	sideFlags   = session.FlagLong | session.FlagAstray | session.FlagPrompt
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

// Table says which game socket gets each session's packets.
// It is safe for concurrent use, also during and after Close.
type Table struct {
	gameSockets int
	exact       bool

	mu     sync.RWMutex // keeps Close from freeing the descriptor while a call uses it
	routes *routeMap    // nil under the classic program, and once closed
}

// Attach steers the group of sideFD, whose gameSockets other sockets are already bound.
// It falls back to the classic program when the kernel refuses eBPF for any reason.
func Attach(sideFD, gameSockets int, options Options) (*Table, error) {
	if gameSockets < 1 {
		return nil, fmt.Errorf("steer datagrams to %d game sockets: there must be at least one", gameSockets)
	}
	hasChoice := gameSockets > 1
	if hasChoice && !options.Classic {
		routes, err := attachExact(sideFD, options.MaxSessions)
		if err == nil {
			return &Table{gameSockets: gameSockets, exact: true, routes: routes}, nil
		}
	}
	if err := attachClassic(sideFD, gameSockets); err != nil {
		return nil, err
	}
	return &Table{gameSockets: gameSockets, exact: !hasChoice}, nil
}

// Exact reports whether a session's packets go to the socket that [Table.Assign] named.
func (t *Table) Exact() bool { return t.exact }

// Assign sends the packets of id to a game socket, counted from 0. It ignores a socket that the
// group lacks. An ID that was never assigned, or that found the table full, goes to game socket 0.
// Packets that are already queued stay where they are.
func (t *Table) Assign(id uint64, gameSocket int) {
	if gameSocket < 0 || gameSocket >= t.gameSockets {
		return
	}
	t.mu.RLock()
	defer t.mu.RUnlock()
	if t.routes != nil {
		_ = t.routes.put(id, uint32(firstGameSocket+gameSocket)) // without it, the packets still arrive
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
