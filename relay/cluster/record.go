package cluster

import (
	"crypto/sha256"
	"encoding/base64"
	"net/netip"

	"github.com/tickrelay/tickrelay/relay/internal/clusterlink"
)

// The keys and their JSON values are read by nodes of other releases during an upgrade: only add to them.
const (
	leasePrefix = "node."
	namePrefix  = "room."
	codePrefix  = "code."
	matchPrefix = "match."
)

// record is the value of any key. That of a lease has only Node, and nothing once the lease is over.
type record struct {
	Node *status `json:"node,omitempty"`

	Lease string `json:"lease,omitempty"` // of the node that the key belongs to
	// Reserved makes the record mere advice on where to create a room. It expires, and anyone may replace it.
	Reserved bool              `json:"reserved,omitempty"`
	Game     string            `json:"game,omitempty"`     // of a code
	Room     *clusterlink.Room `json:"room,omitempty"`     // of a name, unless the room is hidden
	Instance string            `json:"instance,omitempty"` // of the room that has the name or the code

	revision uint64 // 0 if the key does not exist
}

// claimed reports whether the record is a claim, though its lease may be over.
func (r *record) claimed() bool { return r.Lease != "" && !r.Reserved }

// status is a node's heartbeat.
type status struct {
	Address   string `json:"address"`
	Key       string `json:"key"`
	WebSocket string `json:"websocket,omitempty"`
	MoveKey   []byte `json:"move_key,omitempty"` // X25519, of this process; none if it cannot take rooms
	Draining  bool   `json:"draining,omitempty"`
	Settling  bool   `json:"settling,omitempty"`
	clusterlink.Load
	Guesses map[netip.Prefix]int `json:"guesses,omitempty"`
}

func (s *status) takesRooms() bool { return !s.Draining && !s.Settling && !s.Overloaded }

func (s *status) destination() *clusterlink.Node {
	return &clusterlink.Node{Address: "tickrelay://" + s.Key + "@" + s.Address, WebSocket: s.WebSocket}
}

// token fits any text into a key, whose parts have few characters and are never empty.
func token(text string) string { return "_" + base64.RawURLEncoding.EncodeToString([]byte(text)) }

func leaseKey(id string) string        { return leasePrefix + id }
func nameKey(game, name string) string { return namePrefix + token(game) + "." + token(name) }
func codeKey(code string) string       { return codePrefix + token(code) }

func matchKey(game, wanted string) string {
	sum := sha256.Sum256([]byte(wanted))
	return matchPrefix + token(game) + "." + token(string(sum[:12]))
}
