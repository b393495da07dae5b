package player

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/session"
)

// The figures of "Carrying on" in docs/protocol.md.
const (
	maxPass         = 128
	carryAfter      = 3 * time.Second // of silence, where there are other relays to ask
	addressPatience = time.Second     // and four round trips
	carryInterval   = 200 * time.Millisecond
	answerPatience  = 3 * time.Second
	refusalPause    = 100 * time.Millisecond // with up to as much again
	promptMoves     = 4                      // in a row; more suggest that two nodes point at each other
	movePause       = 250 * time.Millisecond
	maxHelloPause   = time.Second
)

// passingCloses refuse a client that carries on for now, and not for good.
var passingCloses = []codec.Reason{codec.TryAgain, codec.Shutdown, codec.RelayFull, codec.AddressLimit, codec.Timeout}

// carry is what lets the streams go on in another session.
type carry struct {
	pass       string
	attempt    uint32 // never goes back: a joined that arrives late may be for the seat that has just accepted one
	since      uint32
	packetBase uint64 // puts this session's packets above all earlier ones
	count      uint64
	passage    *passage // nil unless the streams are between two sessions
}

// passage lasts from the end of one session until a relay has accepted the streams in another.
type passage struct {
	cause    *codec.Error // with which the player ends if none does
	from     phase        // connecting or connected
	giveUp   time.Duration
	rejoinAt time.Duration // when a player that would rejoin gives up
	random   *rand.Rand

	home      lead // where the room was last said to be
	homeIsDue bool
	others    int // how many of the user's other addresses were tried
	moves     int // in a row

	helloPause time.Duration // while handshaking
	isQueued   bool          // the relay has asked for a cookie, so it runs, and is busy
	resumeAt   time.Duration // while pausing
	nextSignal time.Duration // while carrying
}

// lead is an address, and what the player knows of the relay there.
type lead struct {
	Address
	webSocket string
	trusted   bool
}

type movedByRelay struct{ to *codec.Control }

func (movedByRelay) Error() string { return string(codec.Moved) }

func parseMoved(payload []byte) error {
	to := new(codec.Control)
	if err := codec.Unmarshal(payload, to); err != nil {
		return err
	}
	if to.Pass == "" || len(to.Pass) > maxPass {
		return codec.ProtocolError.With("malformed moved signal")
	}
	return movedByRelay{to}
}

// takePass begins a stay in a room, or with "" ends one.
func (p *Player) takePass(pass string) {
	if p.hasFeature(session.FeatureCarryOn) {
		p.carry.pass = pass
	}
	p.carry.since = 0
}

// stage is the phase as the application sees it, to which carrying on is only a pause.
func (p *Player) stage() phase {
	if way := p.carry.passage; way != nil {
		return way.from
	}
	return p.phase
}

func (p *Player) hasStreams() bool { return p.inSession() || p.carry.passage != nil }

func (p *Player) currentLead() lead {
	address := p.dial.way
	address.Pin = cmp.Or(p.config.Pin, address.Pin)
	return lead{address, p.dial.webSocket, p.trusted}
}

func (p *Player) beginPassage(now time.Duration, cause *codec.Error) *passage {
	way := &passage{
		cause: cause, from: p.phase, home: p.currentLead(),
		giveUp: now + p.seatTimeout(), rejoinAt: session.Never,
		random: rand.New(rand.NewPCG(p.keys.ID, 0)),
	}
	if p.config.Rejoin != nil && cause.Reason != codec.Shutdown {
		way.rejoinAt = p.contact.heard + p.silenceLimit()
	}
	p.carry.passage = way
	return way
}

func (p *Player) receiveMoved(now time.Duration, to *codec.Control) {
	way := p.carry.passage
	if way == nil {
		way = p.beginPassage(now, codec.Shutdown.With("the room left its relay, and could not be reached again"))
	} else {
		way.moves++
	}
	p.carry.pass = to.Pass
	way.home, way.homeIsDue = p.currentLead(), true
	if to.Address != "" || to.WebSocket != "" {
		address, err := p.destination(to)
		if err != nil {
			p.end(now, codec.Unreachable.With("the room moved to %.200q, without a usable WebSocket address", to.Address))
			return
		}
		way.home = lead{address, to.WebSocket, p.trusted}
	}
	if way.moves > promptMoves {
		p.phase, way.resumeAt = pausing, now+movePause
	} else {
		p.dialNextLead(now)
	}
}

func (p *Player) receiveReset(now time.Duration) {
	reset := codec.Reset.With("the relay no longer knows this session; it may have restarted")
	switch {
	case p.carry.passage != nil:
		p.pausePassage(now)
	case p.carry.pass != "":
		p.beginPassage(now, reset).homeIsDue = true
		p.dialNextLead(now)
	default:
		p.end(now, reset)
	}
}

func (p *Player) receiveClose(now time.Duration, reason *codec.Error) {
	switch way := p.carry.passage; {
	case way == nil:
		p.end(now, reason)
	case slices.Contains(passingCloses, reason.Reason):
		p.pausePassage(now)
	default:
		p.end(now, way.cause)
	}
}

// carryDeadline is when silence makes the player look for its room through other relays.
func (p *Player) carryDeadline() time.Duration {
	if p.carry.pass == "" || !p.dial.knowsOtherRelay {
		return session.Never
	}
	return p.contact.heard + carryAfter
}

func (p *Player) carryOnAfterSilence(now time.Duration) {
	p.beginPassage(now, codec.Timeout.With("the relay fell silent, and no other led to the room"))
	p.dialNextLead(now)
}

// isOtherRelay takes UDP and a WebSocket at one host for two ways to one relay, unless a key says otherwise.
func (d *dial) isOtherRelay(a Address) bool {
	hasOtherKey := a.Pin != nil && *a.Pin != d.relayKey
	isOtherTransport := (a.URL == "") != (d.current.URL == "")
	isSameRelay := a.sameWay(d.current) || isOtherTransport && a.host() == d.current.host()
	return hasOtherKey || !isSameRelay
}

// pausePassage follows an attempt that has failed for now.
func (p *Player) pausePassage(now time.Duration) {
	way := p.carry.passage
	way.moves = 0
	p.phase, way.resumeAt = pausing, now+refusalPause+way.upTo(refusalPause)
}

// upTo draws a delay. All clients of a relay begin at one moment, and must not stay in step.
func (w *passage) upTo(limit time.Duration) time.Duration {
	return time.Duration(w.random.Int64N(int64(limit)))
}

// nextHelloPause grows while the relay works through its clients' handshakes, which repeats would only slow.
func (w *passage) nextHelloPause() time.Duration {
	pause := w.helloPause
	if w.isQueued {
		w.helloPause = min(2*pause, maxHelloPause)
	}
	return pause/2 + w.upTo(pause)
}

// dialNextLead asks the driver for a socket. The room's last address and the user's others take turns.
func (p *Player) dialNextLead(now time.Duration) {
	way, d := p.carry.passage, &p.dial
	others := slices.DeleteFunc(slices.Clone(d.addresses), way.home.sameWay)
	next := way.home
	if !way.homeIsDue && len(others) > 0 {
		other := others[way.others%len(others)]
		next = lead{Address: other, trusted: other.Pin != nil}
		way.others++
	}
	way.homeIsDue, way.helloPause, way.isQueued = !way.homeIsDue, helloInterval, false

	patience := addressPatience + 4*p.conn.Stats().RTT
	if next.URL != "" {
		patience = max(patience, detourTime)
	}
	if len(others) == 0 {
		patience = max(patience, p.config.ConnectTimeout) // a new socket would waste a welcome that is on its way
	}
	d.allow(now, min(patience, p.passageEnd()-now))
	d.current, d.address, d.webSocket = next.Address, next.HostPort, next.webSocket
	p.config.Pin, p.trusted = next.Pin, next.trusted
	p.phase = redirecting
}

// offerStreams takes the keys of the next session.
func (p *Player) offerStreams(now time.Duration, keys *session.Keys) {
	way := p.carry.passage
	if !keys.PeerFeatures.Has(session.FeatureCarryOn) {
		p.end(now, way.cause)
		return
	}
	p.carry.packetBase = p.highestPacket() + 1
	p.carry.attempt++
	p.beginSession(now, keys)
	p.conn.CarryOn(now, keys)
	p.phase, way.nextSignal = carrying, now
	p.pings.due = now
	p.mirror.clock.outdated = true
}

func (p *Player) highestPacket() uint64 { return p.carry.packetBase + p.conn.Highest() }

// signalCarryOn must be the first thing that a flush writes.
func (p *Player) signalCarryOn(now time.Duration) {
	way := p.carry.passage
	if way == nil || now < way.nextSignal {
		return
	}
	way.nextSignal = now + carryInterval
	payload, _ := codec.Marshal(struct { // it cannot fail on these
		Pass    string `msgpack:"pass"`
		Attempt uint32 `msgpack:"attempt"`
		Since   uint32 `msgpack:"since,omitempty"`
	}{p.carry.pass, p.carry.attempt, p.carry.since})
	p.conn.Signal(session.SignalCarryOn, payload)
}

// arrive ends the passage, if there is one: the relay has shown that it has the streams.
func (p *Player) arrive() {
	if way := p.carry.passage; way != nil {
		p.phase, p.carry.passage = way.from, nil
		p.carry.since = p.carry.attempt
		p.carry.count++
	}
}

// receiveCarriedOn takes the new relay's limits. What is under way was made for the old ones.
func (p *Player) receiveCarriedOn(c *codec.Control) {
	former := p.options.Limits
	if !p.setLimits(c.Limits) {
		return
	}
	taken := &p.options.Limits
	taken.Unreliable = max(taken.Unreliable, former.Unreliable)
	taken.StateValue = max(taken.StateValue, former.StateValue)
	taken.Reassembly = max(taken.Reassembly, former.Reassembly)
	p.limits.Reassembly = taken.Reassembly
}

func (p *Player) passageEnd() time.Duration {
	way := p.carry.passage
	if p.wouldReturn() {
		return min(way.giveUp, way.rejoinAt)
	}
	return way.giveUp
}

// passageDeadline is when a passage next needs a flush, apart from what its session does.
func (p *Player) passageDeadline() time.Duration {
	way := p.carry.passage
	due := min(p.closeBy, p.passageEnd())
	switch p.phase {
	case handshaking:
		return min(due, p.dial.nextHello, p.dial.giveUp)
	case pausing:
		return min(due, way.resumeAt)
	case carrying:
		return min(due, way.nextSignal, p.heard+answerPatience)
	}
	return p.closeBy // the driver is opening a socket, for no longer than the passage may last
}

func (p *Player) checkPassage(now time.Duration) {
	switch way := p.carry.passage; {
	case now >= p.closeBy && p.settled():
		p.Abort(now, &codec.Error{Reason: codec.Left})
	case now >= p.closeBy:
		p.abandonClose(now)
	case p.phase == redirecting:
	case now >= p.passageEnd():
		p.end(now, way.cause)
	case p.phase == pausing && now >= way.resumeAt:
		p.dialNextLead(now)
	case p.phase == handshaking && now >= p.dial.giveUp && p.dial.failure.Reason != codec.Unreachable:
		p.pausePassage(now)
	case p.phase == handshaking && now >= p.dial.giveUp, p.phase == carrying && now >= p.heard+answerPatience:
		way.moves = 0
		p.dialNextLead(now)
	}
}

// failedToDial reports whether the reason is the driver's word that one address of a passage gave no socket.
func (p *Player) failedToDial(reason *codec.Error) bool {
	isPassing := reason.Reason == codec.Unreachable || slices.Contains(passingCloses, reason.Reason)
	return p.carry.passage != nil && p.phase == redirecting && isPassing
}
