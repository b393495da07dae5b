package directory

import (
	"bytes"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay/internal/clusterlink"
)

const (
	// A ticket is this label, the number of hops, and 1 if the client was sent to create its room.
	ticketLabel = "tickrelay-cluster:"
	// maxHops leaves one of the four redirects that a client follows to the program's own hooks.
	maxHops = 3
)

// Referral says how other nodes sent a client here. It comes from a redirect's ticket, and is not
// authenticated: with a forged one, a client only chooses the node on which its new room opens.
type Referral struct {
	hops     byte
	toCreate bool
}

// ParseReferral returns the zero value for a ticket that is not a cluster's.
func ParseReferral(ticket []byte) Referral {
	rest, ours := bytes.CutPrefix(ticket, []byte(ticketLabel))
	if !ours || len(rest) < 2 {
		return Referral{}
	}
	return Referral{hops: rest[0], toCreate: rest[1] == 1}
}

func (r Referral) ticket() []byte {
	if r.toCreate {
		return append([]byte(ticketLabel), r.hops, 1)
	}
	return append([]byte(ticketLabel), r.hops, 0)
}

// mayMatchElsewhere keeps a hop for creating the room, in case the match is full when the client gets there.
func (r Referral) mayMatchElsewhere() bool { return !r.toCreate && r.hops < maxHops-1 }

func (r Referral) mustCreateHere() bool { return r.toCreate || r.hops >= maxHops }

// Elsewhere is the error that sends an applicant to another node.
type Elsewhere struct {
	Node   clusterlink.Node
	Ticket []byte
}

func (e *Elsewhere) Error() string { return "the room is on " + e.Node.Address }

func (r Referral) sendToJoin(node *clusterlink.Node) error {
	return r.sendOn(node, Referral{hops: r.hops + 1})
}

func (r Referral) sendToCreate(node *clusterlink.Node) error {
	return r.sendOn(node, Referral{hops: r.hops + 1, toCreate: true})
}

func (r Referral) sendOn(node *clusterlink.Node, next Referral) error {
	if r.hops >= maxHops {
		return codec.TryAgain.With("the room kept moving between nodes")
	}
	return &Elsewhere{Node: *node, Ticket: next.ticket()}
}
