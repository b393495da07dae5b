package engine

import (
	"encoding/binary"
	"time"

	"github.com/tickrelay/tickrelay/internal/session"
	"github.com/tickrelay/tickrelay/relay/internal/meter"
)

// ping waits for its answer, unless its size is 0.
type ping struct {
	arrived time.Duration
	token   uint32
	size    uint16
}

// pings are the last two that wait: a keepalive may come in the same pass as one of the game's.
type pings struct{ older, newer ping }

func (p *pings) waiting() bool { return p.newer.size > 0 }

// add returns why this ping or the oldest was dropped, or meter.NotDropped.
func (p *pings) add(arrived time.Duration, payload []byte) meter.Cause {
	if len(payload) < session.PingTokenSize {
		return meter.Malformed
	}
	pushedOut := p.older
	p.older = p.newer
	p.newer = ping{arrived, binary.LittleEndian.Uint32(payload), uint16(len(payload))}
	if pushedOut.size > 0 {
		return meter.Stale
	}
	return meter.NotDropped
}

func (p *pings) answer(conn *session.Conn, out *sender, times *flushTimes) {
	for _, asked := range [...]ping{p.older, p.newer} {
		if asked.size == 0 {
			continue
		}
		pong := session.Pong{Token: asked.token, Held: times.now - asked.arrived}
		if conn.Queue.Live() {
			pong.RoomTime = times.now - times.roomStart
		}
		out.scratch = pong.Append(out.scratch[:0], int(asked.size))
		conn.Signal(session.SignalPong, out.scratch)
	}
	*p = pings{}
}
