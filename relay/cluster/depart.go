package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/rs/zerolog"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay/internal/clusterlink"
)

const (
	// maxPause is how long a room stays frozen without an acceptance. After 5 s its clients may begin to rejoin.
	maxPause = 4 * time.Second
	// headStart is the most that the clients' word waits for the commit's answer. Those that cannot carry on
	// join anew by name, and should find the room open.
	headStart = 100 * time.Millisecond
	// commitSpacing is the wait before a commit is repeated.
	commitSpacing = 100 * time.Millisecond
	// maxProposals bounds the nodes that one move asks.
	maxProposals = 3
)

var (
	errGone    = codec.RoomClosed.With("the room has closed or moved")
	errNotHeld = codec.TryAgain.With("this node cannot prove to the cluster that the room is its own")
)

// move is one attempt to send a room to one node. This node alone decides: until it reveals the proof the
// room may thaw, and the other cannot restore it; from then on it never thaws.
type move struct {
	node    *node
	room    clusterlink.MovingRoom
	claim   *claim
	code    string
	to      *candidate
	channel *channel
	log     zerolog.Logger

	ticket, proof string
	frozen        time.Time // zero until it is tried
	size          int
}

func (n *node) DrainMovesRooms() bool { return n.config.MoveRooms }

func (n *node) InTransit() bool { return n.leaving.Load() > 0 || n.arrivals.count() > 0 }

func (n *node) Move(ctx context.Context, room clusterlink.MovingRoom, address string) (string, error) {
	described := room.Describe()
	info := &described.Info
	c := n.claimOf(codeKey(info.Code))
	switch {
	case !c.present() || c.instance != info.Instance || room.Closed():
		return "", errGone
	case !c.Held():
		return "", errNotHeld
	case !c.moving.CompareAndSwap(false, true):
		return "", errMoving
	}
	defer c.moving.Store(false)
	n.leaving.Add(1)
	defer n.leaving.Add(-1)

	w := &wish{address: address, webSocket: room.NeedsWebSocket(), members: info.Members}
	var refusal error
	for range maxProposals {
		to, done, err := n.chooseDestination(w)
		if err != nil {
			return "", cmp.Or(refusal, err)
		}
		m := &move{node: n, room: room, claim: c, code: info.Code, to: to, proof: rand.Text()}
		m.log = n.log.With().Str("game", described.Game).Str("room", info.Name).Str("to", to.peer.Node.Address).Logger()
		if refusal = m.prepare(ctx, w.members); refusal == nil {
			defer done(true)
			return to.peer.Node.Address, m.handOver(ctx)
		}
		done(false)
		if address != "" || ctx.Err() != nil || !m.frozen.IsZero() { // one pause is enough
			break
		}
		w.tried = append(w.tried, to.lease)
	}
	return "", refusal
}

// prepare returns nil if the other node has accepted, and the room is bound to go there. Otherwise the room goes on.
func (m *move) prepare(ctx context.Context, members int) error {
	if err := m.propose(ctx, members); err != nil {
		return m.refusedBy(err)
	}
	err := m.freezeAndOffer(ctx)
	if err != nil {
		m.withdraw()
		m.node.moves.Stayed.Add(1)
		m.log.Warn().Err(err).Dur("pause", time.Since(m.frozen)).Msg("a move failed; the room stays here")
	}
	return err
}

func (m *move) refusedBy(err error) error {
	return codec.TryAgain.With("%s did not take the room: %s", m.to.peer.Node.Address, detailOf(err))
}

func (m *move) propose(ctx context.Context, members int) (err error) {
	n := m.node
	if m.channel, err = newChannel(n.moveKey, m.to.peer.Node.MoveKey); err != nil {
		return err
	}
	answer, err := n.ask(ctx, m.channel, &message{Step: stepPropose, Lease: n.lease.Load().id, Members: members})
	if err == nil {
		m.ticket = answer.Ticket
	}
	return err
}

func (m *move) freezeAndOffer(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, maxPause)
	defer cancel()
	m.frozen = time.Now()
	snapshot, err := m.room.Freeze(ctx)
	if err != nil {
		return err
	}
	m.size = len(snapshot)
	if err := m.offer(ctx, snapshot); err != nil {
		m.room.Thaw()
		return m.refusedBy(err)
	}
	if m.room.Closed() || !m.claim.depart(&departure{lease: m.to.lease, to: m.to.peer.Node.destination()}) {
		m.room.Thaw()
		return errGone
	}
	return nil
}

func (m *move) offer(ctx context.Context, snapshot []byte) error {
	part := &message{Step: stepOffer, Ticket: m.ticket, Size: len(snapshot), ProofHash: hashProof(m.proof)}
	for {
		part.data = snapshot[part.Offset:min(part.Offset+m.node.partSize(), len(snapshot))]
		if _, err := m.node.ask(ctx, m.channel, part); err != nil {
			return err
		}
		part.Offset += len(part.data)
		if part.Offset == len(snapshot) {
			return nil
		}
	}
}

// withdraw only saves the other node a wait: without the proof, the snapshot expires there.
func (m *move) withdraw() {
	n := m.node
	_ = n.store.conn.Publish(n.moveSubject(m.channel.theirs), m.channel.seal(&message{Step: stepWithdraw, Ticket: m.ticket}, nil))
}

// handOver reveals the proof both ways. The commit goes on after an error, for as long as it can be of use.
func (m *move) handOver(ctx context.Context) error {
	n := m.node
	var outcome error
	decided := make(chan struct{})
	n.leaving.Add(1)
	n.spawn(func() {
		defer n.leaving.Add(-1)
		defer close(decided)
		outcome = m.commit()
	})
	select {
	case <-decided:
	case <-time.After(headStart):
	}
	m.room.HandOver(m.claim.departure.Load().to, m.proof)
	m.log.Info().Int("bytes", m.size).Dur("pause", time.Since(m.frozen)).Msg("handed a room over")

	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	select {
	case <-decided:
		if outcome == nil {
			return nil
		}
		return codec.Unreachable.With("the room was handed to %s, which did not confirm: %s", m.to.peer.Node.Address, detailOf(outcome))
	case <-ctx.Done():
		return codec.Unreachable.With("the room was handed to %s, which has not confirmed yet", m.to.peer.Node.Address)
	}
}

// commit returns nil when the other node has the room and its keys.
func (m *move) commit() error {
	n := m.node
	err := m.repeatCommit()
	if err == nil {
		n.moves.Moved.Add(1)
	} else {
		n.moves.Unconfirmed.Add(1)
		m.log.Error().Err(err).Msg("the other node has not confirmed a move; the room is lost unless a member has reached it there")
	}
	if err == nil || n.life.Err() == nil { // or the keys outlive this process, until its lease expires
		m.claim.forget()
	}
	return err
}

func (m *move) repeatCommit() error {
	n := m.node
	ctx, cancel := context.WithTimeout(n.life, holdTime)
	defer cancel()
	for {
		_, err := n.ask(ctx, m.channel, &message{Step: stepCommit, Code: m.code, Instance: m.claim.instance, Proof: m.proof})
		if err == nil || errors.Is(err, codec.RoomNotFound) || n.view.Load().lacksNode(m.to.lease, n.lease.Load()) {
			return err
		}
		select {
		case <-time.After(commitSpacing):
		case <-ctx.Done():
			return err
		}
	}
}

// lacksNode reports whether the lease's node is gone while this one is not. After an outage of NATS, when
// every lease is new, it waits for the others to come back.
func (v *view) lacksNode(leaseID string, own *lease) bool {
	if !own.valid() || own.settling() {
		return false
	}
	v.mu.RLock()
	defer v.mu.RUnlock()
	for id, p := range v.peers {
		if p.Node != nil && nodeOf(id) == nodeOf(leaseID) {
			return false
		}
	}
	return true
}
