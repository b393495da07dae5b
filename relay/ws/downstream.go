package ws

import (
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/player"
	"github.com/tickrelay/tickrelay/internal/session"
)

const (
	// reportDelay lets news of taken commands ride on a frame of events, unless the client may be waiting for it.
	reportDelay    = 50 * time.Millisecond
	reportCommands = 64
	reportBytes    = 32 << 10
	busyRetry      = 10 * time.Millisecond
	unplaced       = -1
)

// reply waits for the events that came before it, so that a client sees a change before its confirmation.
type reply struct {
	events
	behind int // that many of the player's events
}

// downstream takes the player's events only as fast as the client acknowledges them. The player's
// receive window then closes for a slow client, and the relay's own queue keeps its data fresh.
type downstream struct {
	window     window
	replies    []reply
	replyBytes int
	encoder    eventEncoder
	reported   header
	reportedAt time.Duration
	admitted   bool
	toldClosed bool
}

func (g *gateway) header(now time.Duration, seq int64) header {
	g.reported, g.reportedAt = header{Seq: seq, Taken: g.taken, Queued: g.player.Stats(now).SendQueue}, now
	return g.reported
}

func (g *gateway) queueReply(c *codec.Control) {
	encoded := encodeControl(c)
	g.replies, g.replyBytes = append(g.replies, reply{encoded, unplaced}), g.replyBytes+len(encoded.bytes)
}

func (g *gateway) placeReplies(now time.Duration) {
	for i := len(g.replies) - 1; i >= 0 && g.replies[i].behind == unplaced; i-- {
		g.replies[i].behind = g.player.Stats(now).ReceiveQueue
	}
}

// answerPing goes round the window, since a pong that waited would be of no use.
func (g *gateway) answerPing(now time.Duration, c *command) {
	if !g.socket.busy() {
		roomTime, _ := g.player.RoomTime(now)
		answer := pong{opPong, c.ID, c.Data, g.player.Room().Info.Instance, roomTime.Microseconds(), g.dropped + g.player.Stats(now).Dropped}
		g.socket.send(encodeFrame(g.header(now, 0), events{mustMarshal(&answer), 1}))
	}
}

// sendEvents returns when to try again, unless an acknowledgement or a datagram comes first.
func (g *gateway) sendEvents(now time.Duration) (due time.Duration) {
	switch {
	case g.socket == nil:
		return session.Never
	case g.socket.busy():
		return now + busyRetry
	}
	if all, reliable := g.collect(now, g.window.room(now)); all.count > 0 {
		g.socket.send(encodeFrame(g.header(now, g.window.add(now, len(all.bytes), reliable)), all))
		if g.player.HasEvents() || len(g.replies) > 0 || len(g.inbox) > 0 {
			return now // there may be room for more, and commands may have waited for these replies to go
		}
	}
	taken, freed := g.taken-g.reported.Taken, g.reported.Queued-g.player.Stats(now).SendQueue
	switch due = g.reportedAt + reportDelay; {
	case g.socket.paused.Load() && now >= g.reportedAt+pingInterval:
		// Its pings are not being read, and without a frame it would take the connection for dead.
	case taken == 0 && freed <= 0:
		return session.Never
	case now < due && taken < reportCommands && max(freed, -freed) < reportBytes:
		return due
	}
	g.socket.send(encodeFrame(g.header(now, 0), events{}))
	return session.Never
}

// collect takes about size bytes of events, and also returns those of them that a resume must repeat.
func (g *gateway) collect(now time.Duration, size int) (all, reliable events) {
	g.placeReplies(now)
	// addReplies takes those that came before the count-th of the events that waited.
	addReplies := func(count int) {
		for len(g.replies) > 0 && g.replies[0].behind < count {
			all.add(g.replies[0].events)
			reliable.add(g.replies[0].events)
			g.replyBytes -= len(g.replies[0].bytes)
			g.replies[0], g.replies = reply{}, g.replies[1:]
			g.unanswered--
		}
	}
	waited, passed := g.player.Stats(now).ReceiveQueue, 0
	var e player.Event
	for len(all.bytes) < size && !g.toldClosed {
		found := g.player.Next(now, &e)
		if len(g.replies) > 0 {
			passed = waited - g.player.Stats(now).ReceiveQueue // Next skips what is stale
		}
		if !found || e.Type == player.Closed {
			passed = waited + 1
		}
		if addReplies(passed); !found {
			break
		}
		g.admitted, g.toldClosed = g.admitted || e.Type == player.Connected, e.Type == player.Closed
		encoded := g.encoder.encode(&e)
		if all.add(encoded); e.Type != player.Message || e.Mode.IsReliable() {
			reliable.add(encoded)
		}
	}
	g.encoder.trim()
	for i := range g.replies {
		g.replies[i].behind -= passed
	}
	return all, reliable
}
