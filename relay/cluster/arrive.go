package cluster

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay/internal/clusterlink"
)

var (
	errNotTaking = codec.TryAgain.With("it is draining, overloaded or new to the directory")
	errStranger  = codec.Unauthorized.With("no node of its cluster has the sender's key")
	errMoving    = codec.TryAgain.With("the room is moving between nodes")
)

// considerProposal promises space to a room that is not frozen yet, so that most refusals pause no game.
func (n *node) considerProposal(senderKey []byte, proposal *message) (ticket string, err error) {
	defer func() { n.noteRefusal(err) }()
	if err := n.checkSender(senderKey, proposal.Lease); err != nil {
		return "", err
	}
	a, err := n.arrivals.expect(senderKey, nodeOf(proposal.Lease), proposal.Members, n.relay.Spare())
	if err != nil {
		return "", err
	}
	// Checked second: a drain that begins after this sees the arrival, and waits for it.
	if l := n.lease.Load(); !l.valid() || !n.takesRooms(l) {
		n.arrivals.remove(a)
		return "", errNotTaking
	}
	return a.ticket, nil
}

func (n *node) checkSender(key []byte, leaseID string) error {
	sender := n.view.Load().status(leaseID)
	if sender == nil { // it may have joined just now
		ctx, cancel := context.WithTimeout(n.life, callTimeout)
		defer cancel()
		r, err := n.store.read(ctx, leaseKey(leaseID))
		if err != nil {
			return errUnreachable
		}
		sender = r.Node
	}
	if sender == nil || !bytes.Equal(sender.MoveKey, key) {
		return errStranger
	}
	return nil
}

// takePart returns nil for the last part only if the room is accepted.
func (n *node) takePart(senderKey []byte, part *message) error {
	a := n.arrivals.find(senderKey, part.Ticket)
	if a == nil {
		return errNoTicket
	}
	snapshot, err := n.arrivals.addPart(a, part, n.relay.Spare().Bytes)
	if snapshot != nil {
		err = n.acceptIfFit(a, snapshot)
	}
	if err != nil && !errors.Is(err, errNoTicket) { // a repeated part must not undo an acceptance
		n.arrivals.remove(a)
		n.noteRefusal(err)
	}
	return err
}

func (n *node) acceptIfFit(a *arrival, snapshot []byte) error {
	room, err := n.relay.Inspect(snapshot)
	switch {
	case err != nil:
		return err
	case n.server.Draining():
		return errNotTaking
	case n.claimOf(nameKey(room.Game, room.Info.Name)).present() || n.claimOf(codeKey(room.Info.Code)).present():
		return codec.RoomExists.With("it has a room of this name or code")
	}
	return n.arrivals.accept(a, room)
}

func (n *node) noteRefusal(err error) {
	if err != nil {
		n.moves.Refused.Add(1)
		n.strangerLog.Info().Str("why", detailOf(err)).Msg("refused a room from another node")
	}
}

func (n *node) noteAbandoned(a *arrival, why string) {
	n.moves.Abandoned.Add(1)
	n.strangerLog.Warn().Str("game", a.room.Game).Str("room", a.room.Info.Name).Str("why", why).Msg("a room that was on its way here did not come")
}

// takeCommit returns nil when the room is live here, and its name and code lead here. It may be repeated.
func (n *node) takeCommit(commit *message) error {
	ctx, cancel := context.WithTimeout(n.life, callTimeout)
	defer cancel()
	c, err := n.admit(ctx, commit.Code, commit.Instance, commit.Proof)
	switch {
	case err != nil:
		return err
	case c == nil:
		return codec.RoomNotFound.With("the room is not there: it has closed, or came too late")
	}
	if c.tried != nil {
		select {
		case <-c.tried:
		case <-ctx.Done():
		}
	}
	if !c.Held() {
		return codec.TryAgain.With("the room is live there, but its name is not yet")
	}
	return nil
}

// admit restores the room if the proof is right, and returns the claim that this node has on it, if any. It needs no NATS.
func (n *node) admit(ctx context.Context, code, instance, proof string) (*claim, error) {
	if a := n.arrivals.redeem(code, instance, proof); a != nil {
		if err := n.restore(a); err != nil {
			return nil, err
		}
	}
	for {
		// Read first: a claim is registered a moment before its room can be found.
		c := n.claimOf(codeKey(code))
		a := n.arrivals.inState(restoring, code, instance)
		if a == nil {
			if c != n.claimOf(codeKey(code)) {
				continue
			}
			if c == nil || c.instance != instance {
				return nil, nil
			}
			return c, nil
		}
		select {
		case <-a.ended:
		case <-ctx.Done():
			return nil, errMoving
		}
	}
}

func (n *node) restore(a *arrival) error {
	defer n.arrivals.remove(a)
	c := n.newClaim(a.room, nil)
	c.formerNode = a.senderID
	c.tried = make(chan struct{})
	err := n.relay.Restore(a.snapshot, time.Since(a.began), func(describe func() clusterlink.Room) clusterlink.Claim {
		c.describe = describe
		n.registerRestored(c)
		return c
	})
	log := n.log.With().Str("game", a.room.Game).Str("room", a.room.Info.Name).Logger()
	if err != nil {
		c.Release()
		close(c.tried)
		n.moves.Failed.Add(1)
		log.Error().Err(err).Msg("a room that was handed over could not be restored, and is lost")
		return codec.RoomNotFound.With("the room could not be restored: %s", detailOf(err))
	}
	n.moves.Restored.Add(1)
	log.Info().Int("members", a.room.Info.Members).Msg("a room has moved here")
	n.spawn(c.takeOver)
	return nil
}
