package relay

import (
	"time"

	"github.com/tickrelay/tickrelay/internal/session"
	"github.com/tickrelay/tickrelay/relay/internal/meter"
	"github.com/tickrelay/tickrelay/relay/internal/transport"
)

// A session has at most maxInRing packets in its room's ring. Once the ring is half full, only those
// with fewer than fairInRing there are let in, so that nobody can use up what the others need.
const (
	ringBytes  = 8 << 20
	maxInRing  = 384 // less than one acknowledgement can report
	fairInRing = 3
)

// arrival is the tag of an authentic packet in a ring.
type arrival struct {
	session *Session
	from    *path // nil if it is the session's own
	at      time.Duration
	number  uint64
	flags   byte
	highest bool
}

func (s *Server) receiveStream(from *transport.Stream, datagram []byte) {
	s.counters.PacketsIn.Add(1)
	s.counters.BytesIn.Add(uint64(len(datagram)))
	s.receive(s.now(), &path{transport.Path{Remote: from.Remote}, from}, datagram)
}

// ingress keeps the listener's callback out of the Server's method set.
type ingress Server

// Datagrams implements transport.Handler.
func (in *ingress) Datagrams(batch []transport.Datagram) (prompt bool) {
	s := (*Server)(in)
	now, bytes := s.now(), 0
	for i := range batch {
		bytes += len(batch[i].Data)
		prompt = s.receive(now, &path{Path: batch[i].Path}, batch[i].Data) || prompt
	}
	s.counters.PacketsIn.Add(uint64(len(batch)))
	s.counters.BytesIn.Add(uint64(bytes))
	return prompt
}

func (s *Server) trace(direction string, p *path, datagram []byte, dropped string) {
	event := s.log.Log().Str("level", "trace").Str("direction", direction).Str("address", p.Remote.String()).Int("bytes", len(datagram))
	if len(datagram) > 0 {
		event = event.Hex("flags", datagram[:1])
	}
	if dropped != "" {
		event = event.Str("dropped", dropped)
	}
	event.Msg("packet")
}

// receive takes one datagram, and reports whether it was a packet that should not have waited.
func (s *Server) receive(now time.Duration, from *path, datagram []byte) (prompt bool) {
	cause := meter.Malformed
	switch {
	case len(datagram) < session.MinClientPacket || len(datagram) > session.MaxDatagram:
	case datagram[0]&session.FlagLong != 0:
		if hello, ok := session.ParseHello(datagram); ok {
			cause = s.receiveHello(now, *from, hello)
		}
	default:
		id := session.ConnectionID(datagram)
		if client := s.sessions.find(id); client != nil {
			cause = client.receive(now, from, datagram)
			prompt = cause == meter.NotDropped && datagram[0]&session.FlagPrompt != 0
		} else if cause = meter.UnknownSession; datagram[0]&session.FlagAstray != 0 && s.handshakes.mayAnswer(now) {
			s.reply(from, s.responder.AppendReset(nil, id))
		}
	}
	dropped := ""
	if cause != meter.NotDropped {
		s.counters.Drop(cause, 1)
		dropped = cause.String()
	}
	if s.config.Trace {
		s.trace("in", from, datagram, dropped)
	}
	return prompt
}

// receive authenticates a packet, and only then lets it touch a quota, a ring or an address. It returns
// why the packet was dropped, or meter.NotDropped.
func (s *Session) receive(now time.Duration, from *path, datagram []byte) meter.Cause {
	uploads := &s.server.uploads
	s.mu.Lock()
	packet, verdict := s.opener.Open(datagram)
	if verdict != session.Authentic {
		s.mu.Unlock()
		if verdict == session.Replayed {
			return meter.Replayed
		}
		return meter.Forged
	}
	a := arrival{session: s, at: now, number: packet.Number, flags: packet.Flags, highest: s.opener.Highest(packet)}
	if !from.same(&s.path) {
		a.from = new(*from)
	}
	within := s.packetQuota.Take(now, uploads.packets, 1) && s.byteQuota.Take(now, uploads.bytes, len(datagram))
	s.mu.Unlock()
	if !within {
		return meter.UploadQuota
	}
	if s.home.Load() == nil && !s.server.establish(now, s) {
		return meter.UnknownSession
	}
	if !s.home.Load().push(a, packet.Body) {
		return meter.RingFull
	}
	return meter.NotDropped
}

// push puts a packet in the ring, and sees that a pass will come for it. A packet that does not fit is
// never acknowledged, so what it carried reliably is sent again.
func (c *cell) push(a arrival, body []byte) bool {
	limit, waiting := ringBytes/2, a.session.inRing.Add(1)
	if waiting <= fairInRing {
		limit = ringBytes
	}
	ok, wasEmpty := false, false
	if waiting <= maxInRing {
		ok, wasEmpty = c.ring.Push(a, body, limit)
	}
	switch {
	case !ok:
		a.session.inRing.Add(-1)
	case a.flags&session.FlagPrompt != 0 || a.from != nil:
		c.wakeSoon(a.at)
	case wasEmpty:
		c.worker.wake(c, c.nextPass(a.at))
	}
	return ok
}
