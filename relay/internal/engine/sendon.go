package engine

import (
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/session"
	"github.com/tickrelay/tickrelay/relay/internal/clusterlink"
	"github.com/tickrelay/tickrelay/relay/internal/directory"
)

// wordCopies is for loss. A client that misses them all still finds its room, but only after a silence.
const wordCopies = 5

// destination is where a room goes on.
type destination struct {
	node  *clusterlink.Node // nil for this relay's next start
	proof string
}

// redirect returns nil if there is no address to give.
func (d *destination) redirect(room string) *Redirect {
	if d.node == nil {
		return nil
	}
	to, _ := NewRedirect(d.node.Address, d.node.WebSocket, room, nil)
	return to
}

// word returns what tells the holder of a pass to carry on there.
func (d *destination) word(pass string) *codec.Control {
	word := &codec.Control{Op: codec.OpMoved, Pass: directory.WithProof(pass, d.proof)}
	if to := d.redirect(""); to != nil {
		word.Address, word.RelayKey, word.WebSocket = to.message.Address, to.message.RelayKey, to.message.WebSocket
	}
	return word
}

// handOver ends a room that goes on elsewhere. Its hooks hear only that it has closed.
func (r *Room) handOver(now time.Duration, to *destination) {
	r.movedTo, r.ending, r.muted, r.flushed = to, codec.Moved, true, true
	r.logic.End(now)
	for _, s := range r.cell.sessions {
		if s.stay.member == nil {
			continue
		}
		if taken := seatOf(s.stay.member); taken.carriesOn() {
			s.sendOn(now, to.word(taken.carrier.pass))
		} else if redirect := to.redirect(r.entry.Name); redirect != nil {
			s.redirect(now, redirect)
		} else {
			s.closeAfterDrain(now, &codec.Error{Reason: codec.Shutdown}, partingLinger)
		}
	}
}

// sendOn closes the session with the word of where its streams go on.
func (s *Session) sendOn(now time.Duration, word *codec.Control) {
	if s.phase >= closed {
		return
	}
	if s.framed != nil {
		s.framed.wire.SendOn(now, word)
	}
	s.close(now, &codec.Error{Reason: codec.Moved})
	s.farewell.word, s.farewell.copies = encodeWord(word), wordCopies
}

// encodeWord leaves out addresses that no datagram has room for. The client then tries those that it has.
func encodeWord(word *codec.Control) []byte {
	encoded, _ := codec.Marshal(word) // every field of a control message can be encoded
	if len(encoded) > session.MaxEntry {
		return encodeWord(&codec.Control{Op: word.Op, Pass: word.Pass})
	}
	return encoded
}
