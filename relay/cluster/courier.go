package cluster

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"

	"github.com/tickrelay/tickrelay/codec"
)

const (
	// maxPart keeps a heartbeat from waiting long behind snapshots. A move has one part under way at a time.
	maxPart = 512 << 10
	// partOverhead is more than a part's envelope and JSON take.
	partOverhead = 512
	// maxAnswering bounds the requests that are handled at once. Beyond the queue, NATS's client drops them.
	maxAnswering   = maxArrivals
	maxQueued      = 4 * maxArrivals
	maxQueuedBytes = maxArrivals * (maxPart + partOverhead)
)

// moveSubject is where the node with that key hears of moves. It is core NATS, so nothing is stored.
func (n *node) moveSubject(key []byte) string {
	return "tickrelay." + n.config.Name + ".move." + token(string(key))
}

func (n *node) partSize() int {
	return min(max(int(n.store.conn.MaxPayload())-partOverhead, partOverhead), maxPart)
}

// ask returns another node's answer, or its refusal as a *[codec.Error]. Any other error leaves open what it did.
func (n *node) ask(ctx context.Context, to *channel, request *message) (*message, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	envelope := to.seal(request, nil)
	reply, err := n.store.conn.RequestWithContext(ctx, n.moveSubject(to.theirs), envelope)
	if err != nil {
		return nil, fmt.Errorf("no answer to the step %q: %w", request.Step, err)
	}
	answer, err := to.open(reply.Data, envelope)
	if err != nil {
		return nil, fmt.Errorf("no valid answer to the step %q: %w", request.Step, err)
	}
	if answer.Refusal != "" {
		return nil, &codec.Error{Reason: answer.Refusal, Detail: answer.Detail}
	}
	return answer, nil
}

// hearMoves answers other nodes until the connection closes.
func (n *node) hearMoves() error {
	answering := make(chan struct{}, maxAnswering)
	subscription, err := n.store.conn.Subscribe(n.moveSubject(n.moveKey.PublicKey().Bytes()), func(request *nats.Msg) {
		answering <- struct{}{}
		n.spawn(func() {
			defer func() { <-answering }()
			_ = request.Respond(n.answer(request.Data)) // the sender takes silence for what it is
		})
	})
	if err != nil {
		return err
	}
	return subscription.SetPendingLimits(maxQueued, maxQueuedBytes)
}

// answer gives nothing for an envelope that it cannot open, which ends the sender's wait.
func (n *node) answer(envelope []byte) []byte {
	from, request, err := openRequest(n.moveKey, envelope)
	if err != nil {
		n.strangerLog.Warn().Err(err).Msg("ignored a message about a move")
		return nil
	}
	answer := new(message)
	switch request.Step {
	case stepPropose:
		answer.Ticket, err = n.considerProposal(from.theirs, request)
	case stepOffer:
		err = n.takePart(from.theirs, request)
	case stepCommit:
		err = n.takeCommit(request)
	case stepWithdraw:
		n.arrivals.withdraw(from.theirs, request.Ticket)
	default:
		err = codec.Unsupported.With("it does not know this step")
	}
	if err != nil {
		answer.Refusal, answer.Detail = reasonOf(err), detailOf(err)
	}
	return from.seal(answer, envelope)
}

func reasonOf(err error) codec.Reason {
	reason := codec.InternalError
	errors.As(err, &reason)
	return reason
}

func detailOf(err error) string {
	if explained, ok := errors.AsType[*codec.Error](err); ok && explained.Detail != "" {
		return explained.Detail
	}
	return err.Error()
}
