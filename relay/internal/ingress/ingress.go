// Package ingress takes each datagram that arrives: it finds the session, decrypts, checks the quota, and
// puts the packet in a ring. It runs on the goroutine that read the datagram.
package ingress

import (
	"time"

	"github.com/rs/zerolog"

	"github.com/tickrelay/tickrelay/internal/prefetch"
	"github.com/tickrelay/tickrelay/internal/session"
	"github.com/tickrelay/tickrelay/relay/internal/engine"
	"github.com/tickrelay/tickrelay/relay/internal/meter"
	"github.com/tickrelay/tickrelay/relay/internal/transport"
)

// Gate takes what belongs to no established session.
type Gate interface {
	// Hello returns why the hello was dropped, or meter.NotDropped.
	Hello(now time.Duration, from transport.Route, hello session.Hello) meter.Cause
	// Reset tells a client that its session is not known.
	Reset(now time.Duration, to transport.Route, id uint64)
	// Establish follows a session's first authentic packet. It reports false if that came too late.
	Establish(now time.Duration, id uint64) bool
}

// Config is what an ingress works with.
type Config struct {
	Sessions   *Table
	Gate       Gate
	Engine     *engine.Engine
	UploadRate int // bytes a second from each session
	Clock      func() time.Duration
	Counters   *meter.Counters
	Trace      *zerolog.Logger // nil unless each datagram should be logged
}

// Ingress is a [transport.Handler]. It is safe for concurrent use.
type Ingress struct {
	config Config
	rates  uploadRates
}

// New returns an ingress.
func New(config Config) *Ingress {
	return &Ingress{config: config, rates: newUploadRates(config.UploadRate)}
}

// Datagrams implements [transport.Handler].
func (in *Ingress) Datagrams(batch []transport.Datagram) {
	in.prefetch(batch)
	now, bytes := in.config.Clock(), 0
	for i := range batch {
		d := &batch[i]
		bytes += len(d.Data)
		in.receive(now, now-d.Waited, &transport.Route{Path: d.Path}, d.Data)
	}
	in.count(len(batch), bytes)
}

// Patience implements [transport.Handler].
func (in *Ingress) Patience(worker int) time.Duration { return in.config.Engine.Patience(worker) }

// prefetch asks for the batch's sessions, and then for what they point to.
func (in *Ingress) prefetch(batch []transport.Datagram) {
	const mostFetched = 64
	inlets := make([]*Inlet, 0, mostFetched)
	for i := range batch[:min(len(batch), mostFetched)] {
		datagram := batch[i].Data
		if len(datagram) < session.MinClientPacket {
			continue
		}
		if inlet := in.config.Sessions.guess(session.ConnectionID(datagram)); inlet != nil {
			prefetch.Between(&inlet.id, &inlet.Session)
			inlet.Session.PrefetchEntrance()
			inlets = append(inlets, inlet)
		}
	}
	for _, inlet := range inlets {
		inlet.opener.Prefetch()
		inlet.Session.PrefetchCell()
	}
}

// FromStream takes a datagram that came by another transport, and may overwrite it.
func (in *Ingress) FromStream(from *transport.Stream, datagram []byte) {
	in.count(1, len(datagram))
	now := in.config.Clock()
	in.receive(now, now, &transport.Route{Path: transport.Path{Remote: from.Remote}, Stream: from}, datagram)
}

func (in *Ingress) count(packets, bytes int) {
	in.config.Counters.PacketsIn.Add(uint64(packets))
	in.config.Counters.BytesIn.Add(uint64(bytes))
}

func (in *Ingress) receive(now, arrived time.Duration, from *transport.Route, datagram []byte) {
	var dropped meter.Cause
	switch {
	case len(datagram) < session.MinClientPacket || len(datagram) > session.MaxDatagram:
		dropped = meter.Malformed
	case datagram[0]&session.FlagLong != 0:
		dropped = in.receiveHello(now, from, datagram)
	default:
		dropped = in.receivePacket(now, arrived, from, datagram)
	}
	if dropped != meter.NotDropped {
		in.config.Counters.Drop(dropped, 1)
	}
	if in.config.Trace != nil {
		transport.Trace(in.config.Trace, "in", from.Remote, datagram, dropped.String())
	}
}

func (in *Ingress) receiveHello(now time.Duration, from *transport.Route, datagram []byte) meter.Cause {
	hello, ok := session.ParseHello(datagram)
	if !ok {
		return meter.Malformed
	}
	return in.config.Gate.Hello(now, *from, hello)
}

func (in *Ingress) receivePacket(now, arrived time.Duration, from *transport.Route, datagram []byte) meter.Cause {
	id := session.ConnectionID(datagram)
	inlet := in.config.Sessions.find(id)
	if inlet == nil {
		if datagram[0]&session.FlagAstray != 0 {
			in.config.Gate.Reset(now, *from, id)
		}
		return meter.UnknownSession
	}
	packet, highest, dropped := inlet.open(now, datagram, &in.rates)
	if dropped != meter.NotDropped {
		return dropped
	}
	s := &inlet.Session
	// Another goroutine may establish it first, with another packet.
	if !s.Established() && !in.config.Gate.Establish(now, id) && !s.Established() {
		return meter.UnknownSession
	}
	if !s.Push(arrived, from, packet, highest) {
		return meter.RingFull
	}
	return meter.NotDropped
}
