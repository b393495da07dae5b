// Package clusterlink joins a relay to a cluster's directory, so that the relay links no client of that
// directory, and exports nothing for it.
package clusterlink

import (
	"context"
	"errors"
	"net/netip"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay/internal/directory/index"
)

// Node is where a client is redirected to. A nil *Node stands for no other node.
type Node struct {
	Address   string // tickrelay://KEY@host:port
	WebSocket string
}

// Room is what other nodes learn of a room. Its properties are shared, and never changed.
type Room struct {
	Game       string         `json:"game"`
	Version    string         `json:"version,omitempty"`
	AnyVersion bool           `json:"any_version,omitempty"`
	Info       codec.RoomInfo `json:"info"`
}

// Placement asks which node should create a room. Clients who ask for the same at once get the same answer.
type Placement struct {
	Game   string
	Name   string // empty for a random one
	Match  string // what a quick match looks for; empty for any other request
	Placed bool   // another node has chosen this one already
}

// ErrCodeTaken asks for another code.
var ErrCodeTaken = errors.New("another room has this code")

// Directory is the cluster as one of its relays sees it. Methods with a context wait for the network.
// The others do not, but may wait for a search. None is for a worker.
type Directory interface {
	// FindName returns the other node that has the room, if one does.
	FindName(ctx context.Context, game, name string) (*Node, error)
	// FindCode is FindName for a normalized code.
	FindCode(ctx context.Context, game, code string) (*Node, error)
	// FindPass is FindCode for a client that carries on, whose room must be that instance. If that room is on its
	// way to this node, and the proof is the one that its last node has given its clients, it is restored first.
	FindPass(ctx context.Context, code, instance, proof string) (*Node, error)
	// Place returns the node that should create the room, or has it by now, unless that is this one.
	Place(ctx context.Context, room Placement) (*Node, error)
	// Claim takes a room's name and code, or returns the node that has the name. Until the claim is
	// released, describe is called now and then to keep the room's listing fresh.
	Claim(ctx context.Context, room Room, describe func() Room) (Claim, *Node, error)
	// Reclaim is Claim for a room that this node has restored from its own file. The claim is not held while
	// another node has the name or the code, or the directory is unreachable, and is tried again by itself.
	Reclaim(describe func() Room) Claim
	// Match returns the other node with the fullest room that fits and seems to have a free seat. A
	// capacity of 0 stands for any.
	Match(query index.Query, capacity int) *Node
	// Visit shows other nodes' rooms that fit, by name and after the cursor, until it gets false.
	Visit(query index.Query, cursor string, visit func(*Room) bool) error
}

// Claim is a room's right to its name and code. Its methods never wait, and never call the relay.
type Claim interface {
	// Held reports whether it is certain that no other node has a room of this name that admits anyone.
	Held() bool
	Release()
}

// Relay is a relay as its directory sees it.
type Relay interface {
	// Load counts as crowd the members beyond the first typical of each room.
	Load(typical int) Load
	// TakeGuesses returns the wrong codes and passwords since the last call, by address.
	TakeGuesses() map[netip.Prefix]int
	// ChargeGuesses counts another node's wrong guesses as if they had been made here.
	ChargeGuesses(wrong map[netip.Prefix]int)
	// Spare returns what is left of the relay's limits.
	Spare() Space
	// Inspect returns the room in a snapshot, or why this relay does not take it.
	Inspect(snapshot []byte) (Room, error)
	// Restore opens the room of a snapshot that was taken that long ago. claim is called with what
	// [Directory.Claim] takes, before anyone can find the room.
	Restore(snapshot []byte, age time.Duration, claim func(describe func() Room) Claim) error
}

// Load says how busy a relay is.
type Load struct {
	Crowd       int  `json:"crowd,omitempty"`
	MaxSessions int  `json:"max_sessions"`
	Full        bool `json:"full,omitempty"`       // of sessions or of rooms
	Overloaded  bool `json:"overloaded,omitempty"` // it misses its ticks, and refuses new rooms
}
