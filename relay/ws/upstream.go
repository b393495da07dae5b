package ws

import (
	"errors"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/session"
)

const (
	// inboxAllowance is what may wait beyond one message of the largest size.
	inboxAllowance = 1 << 20
	// maxUnanswered bounds the replies that wait for a client, of which a listing can be large.
	maxUnanswered = 32
	closeLinger   = 1500 * time.Millisecond
)

// upstream holds the commands that the player has not taken yet. While there is memory the socket is
// read on, so that acknowledgements do not wait behind them.
type upstream struct {
	inbox       []command
	inboxCost   int
	requestCost int // of the requests that the player has taken, and the relay not answered
	taken       int64
	unanswered  int
	dropped     uint64 // unreliable messages that met a full queue
	toldNoRoom  bool
}

// accept handles acknowledgements and pings, and queues the rest.
func (g *gateway) accept(now time.Duration, commands []command) {
	for i := 0; i < len(commands) && g.socket != nil; i++ {
		switch c := &commands[i]; {
		case c.Op == opAck && c.Seq > g.window.lastSeq:
			g.expel(now, codec.ProtocolError.With("frame %d was never sent", c.Seq))
		case c.Op == opAck:
			g.window.acknowledge(now, c.Seq)
		case c.Op == opPing && len(c.Data) > session.MaxDatagram:
			g.expel(now, codec.MessageTooLarge.With("a ping has at most %d bytes", session.MaxDatagram))
		case c.Op == opPing:
			g.answerPing(now, c)
		case c.Op == codec.OpConnect || c.Op == opResume:
			g.expel(now, codec.ProtocolError.With("%s must be a connection's first command", c.Op))
		case g.inboxCost+c.cost > int(g.readLimit.Load())+inboxAllowance:
			g.expel(now, codec.QueueFull.With("the client sent on while %d of its commands were not taken", len(g.inbox)))
		default:
			g.inbox, g.inboxCost = append(g.inbox, *c), g.inboxCost+c.cost
		}
	}
}

func (g *gateway) takeCommands(now time.Duration) {
	for len(g.inbox) > 0 && g.take(now, &g.inbox[0]) {
		g.inboxCost -= g.inbox[0].cost
		g.inbox[0], g.inbox = command{}, g.inbox[1:]
		g.taken++
		g.flushBy = now
	}
	if len(g.inbox) == 0 {
		g.inbox = nil
	}
}

// take reports false if the command must wait.
func (g *gateway) take(now time.Duration, c *command) bool {
	if g.player.Err() != nil || g.unanswered >= maxUnanswered && !g.leaving {
		return false
	}
	var err error
	notice := codec.Control{Op: codec.OpNotice}
	switch c.Op {
	case opClose:
		g.player.Close(now, closeLinger)
	case opState:
		id, options := c.write(g.player.Room().Self)
		err, notice.Origin, notice.Key = g.player.SetState(id, c.Data, options), id.Origin, id.Key
	case opSend:
		message := c.message()
		if err = g.player.Send(message); errors.Is(err, codec.QueueFull) {
			if message.Mode.IsReliable() {
				return false
			}
			g.dropped++
			return true
		}
	default:
		g.request(c)
		return true
	}
	// A member who is kicked may have many commands under way. One notice is enough.
	noRoom := errors.Is(err, codec.NotInRoom)
	if refusal, refused := errors.AsType[*codec.Error](err); refused && (!noRoom || !g.toldNoRoom) {
		notice.Reason, notice.Detail = refusal.Reason, refusal.Detail
		g.unanswered++
		g.queueReply(&notice)
	}
	g.toldNoRoom = noRoom
	return true
}

func (g *gateway) request(c *command) {
	id, cost := uint32(c.ID), c.cost
	refuse := func(refusal *codec.Error) {
		g.queueReply(&codec.Control{Op: codec.OpReply, ID: id, Reason: refusal.Reason, Detail: refusal.Detail})
	}
	g.unanswered++
	if c.refusal != nil {
		refuse(c.refusal)
		return
	}
	err := g.player.Request(c.request, func(answer *codec.Control, _ error) {
		g.requestCost -= cost
		// Without an answer the session has ended, and the client learns that from the last event.
		if answer != nil {
			g.queueReply(&codec.Control{
				Op: codec.OpReply, ID: id, Reason: answer.Reason, Detail: answer.Detail, Rooms: answer.Rooms, Cursor: answer.Cursor,
			})
		}
	})
	if err == nil {
		g.requestCost += cost
	} else if refusal, refused := errors.AsType[*codec.Error](err); refused {
		refuse(refusal)
	}
}
