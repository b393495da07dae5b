package room_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tickrelay/tickrelay/backpressure"
	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/hatch"
	"github.com/tickrelay/tickrelay/internal/seating"
	"github.com/tickrelay/tickrelay/internal/testkit/fakelink"
	"github.com/tickrelay/tickrelay/room"
)

var roomPlumbing = hatch.Of((*room.Room)(nil))

const period = 20 * time.Millisecond

// rig drives a room as a relay would, over links that the test steers.
type rig struct {
	*room.Room
	t       *testing.T
	limits  *room.Limits
	now     time.Duration
	clients []*client

	profileData any // of those who arrive
}

// newRig fails the test at its end unless closing the room has given back all memory.
func newRig(t *testing.T, change func(*room.Config)) *rig {
	plenty := backpressure.Rate{PerSecond: 1e9, Burst: 1e9}
	config := room.Config{TickRate: int(time.Second / period), Capacity: 256, Limits: &room.Limits{
		Limits: codec.DefaultLimits(), StateBytes: 16 << 20, Backlog: 4 << 20, Groups: 256,
		Messages: plenty, FanOut: plenty, Memory: 512 << 20, Buffered: new(atomic.Int64),
	}}
	if change != nil {
		change(&config)
	}
	r := &rig{Room: room.New(config), t: t, limits: config.Limits, now: time.Millisecond}
	t.Cleanup(r.close)
	return r
}

func (r *rig) close() {
	r.End(r.now)
	for _, c := range r.clients {
		if !c.left {
			c.leave(false)
		}
		c.Queue.Close()
		c.Acknowledge()
	}
	r.Close()
	if r.buffered() != 0 && !r.t.Failed() {
		r.t.Errorf("the closed room leaves %d bytes on the meter", r.buffered())
	}
}

func (r *rig) buffered() int { return int(r.limits.Buffered.Load()) }

// exchange flushes each client, and lets what was sent arrive.
func (r *rig) exchange() {
	for _, c := range r.clients {
		c.Flush(r.now)
		c.Settle(c.receive)
	}
}

// run lets whole ticks pass, and returns how many steps they took.
func (r *rig) run(ticks int) (steps int) {
	for range ticks {
		r.now = r.NextTick(r.now)
		for unfinished := true; unfinished; unfinished = r.Deadline() <= r.now {
			r.Step(r.now)
			r.exchange()
			steps++
		}
	}
	return steps
}

// arrive seats a client, and lets no time pass.
func (r *rig) arrive(properties codec.Properties) *client {
	r.t.Helper()
	c := r.newClient()
	var err error
	if c.member, err = r.Join(r.now, &c.Queue, room.Profile{Properties: properties, Data: r.profileData}, 1, codec.RoomInfo{}); err != nil {
		r.t.Fatal(err)
	}
	c.id = c.member.ID()
	r.clients = append(r.clients, c)
	return c
}

func (r *rig) newClient() *client {
	return &client{Link: fakelink.New(time.Second), rig: r, roster: map[codec.MemberID]codec.Properties{}, entries: map[codec.StateID]seenEntry{}}
}

// reclaim has a new client take the seat of one that has vacated it.
func (r *rig) reclaim(former *client) *client {
	c := r.newClient()
	c.member, c.id = former.member, former.id
	roomPlumbing.Reclaim(r.Room, r.now, c.member, seating.Arrival{Queue: &c.Queue})
	r.clients = append(r.clients, c)
	return c
}

func (c *client) vacate() {
	c.left = true
	roomPlumbing.Vacate(c.rig.Room, c.rig.now, c.member)
	c.Queue.Leave(false)
}

// members seats clients, waits until they are synced, and forgets what they have been told so far.
func (r *rig) members(count int) []*client {
	for range count {
		r.arrive(nil)
	}
	r.run(3)
	for _, c := range r.clients {
		c.history = nil
	}
	return r.clients[len(r.clients)-count:]
}

type seenEntry struct {
	codec.State
	stamp, packet, written uint64
}

// client follows docs/protocol.md, "State".
type client struct {
	*fakelink.Link
	rig    *rig
	member *room.Member
	id     codec.MemberID
	left   bool
	loses  func() bool // an unreliable frame; may be nil

	units, packets uint64
	roster         map[codec.MemberID]codec.Properties
	entries        map[codec.StateID]seenEntry
	history        []string // control messages and messages, in short
	notices        []codec.Control
	valuesSent     int // to it, new or not
	removalsSent   []codec.StateID
	credit         int
}

func (c *client) receive(f *fakelink.Frame) (arrived bool) {
	c.packets++
	if !f.HasEntries() {
		return true
	}
	if f.Unit == 0 && c.loses != nil && c.loses() {
		return false
	}
	for body := f.Entries(); len(body) > 0; {
		var err error
		switch f.Span.Kind() {
		case codec.KindControl:
			body, err = nil, c.receiveControl(body)
		case codec.KindState:
			body, err = c.receiveState(f, body)
		case codec.KindCredit:
			var cost int
			_, cost, body, err = codec.ParseCredit(body)
			c.credit += cost
		default:
			body, err = c.receiveMessage(f, body)
		}
		if err != nil {
			c.rig.t.Fatalf("member %d: %v", c.id, err)
		}
	}
	return true
}

func (c *client) knows(id codec.MemberID) bool {
	_, known := c.roster[id]
	return known || id == 0
}

func (c *client) receiveMessage(f *fakelink.Frame, body []byte) ([]byte, error) {
	from, data, rest, err := codec.ParseDelivery(body)
	if !c.knows(from) && f.Unit != 0 {
		return nil, fmt.Errorf("a reliable message from member %d, who is not in its roster", from)
	}
	c.history = append(c.history, string(data[:min(len(data), 16)]))
	return rest, err
}

func (c *client) receiveControl(body []byte) error {
	var m codec.Control
	if err := codec.Unmarshal(body, &m); err != nil {
		return err
	}
	switch m.Op {
	case codec.OpNotice:
		c.notices = append(c.notices, m)
		return nil
	case codec.OpJoined, codec.OpMemberJoined:
		c.roster[m.Member] = m.Properties
	case codec.OpMemberChanged:
		c.roster[m.Member] = c.roster[m.Member].With(m.Properties)
	case codec.OpHostChanged:
		m.Member = m.Host
	case codec.OpMemberLeft:
		delete(c.roster, m.Member)
		for id, e := range c.entries {
			if e.Owner == m.Member && !e.Options.Keep && !e.Removed {
				e.Removed, e.packet = true, c.packets
				c.entries[id] = e
			}
		}
	}
	c.history = append(c.history, fmt.Sprint(m.Op, " ", m.Member))
	return nil
}

func (c *client) receiveState(f *fakelink.Frame, body []byte) ([]byte, error) {
	e := seenEntry{stamp: f.Span.Tick()}
	rest, err := e.Parse(body)
	if f.Unit == 0 {
		e.packet = c.packets
	}
	c.valuesSent++
	if e.Removed {
		c.removalsSent = append(c.removalsSent, e.ID)
	}
	old, known := c.entries[e.ID]
	overtaken := e.stamp < old.stamp || e.stamp == old.stamp && e.packet < old.packet
	if overtaken || !e.Removed && !c.knows(e.Owner) {
		return rest, err
	}
	e.written = e.stamp - e.Age
	switch {
	case e.Removed:
		e.Data, e.written = old.Data, old.written
	case known && !old.Removed && e.written == old.written && string(e.Data) != string(old.Data):
		return nil, fmt.Errorf("tick %d names two values of entry %v", e.written, e.ID)
	}
	c.entries[e.ID] = e
	return rest, err
}

// view returns the values that the client holds of others' entries.
func (c *client) view() map[codec.StateID]string {
	view := map[codec.StateID]string{}
	for id, e := range c.entries {
		if !e.Removed && e.Owner != c.id {
			view[id] = string(e.Data)
		}
	}
	return view
}

func (c *client) key(key int) codec.StateID { return codec.StateID{Origin: c.id, Key: uint32(key)} }

func (c *client) upload(run *codec.Run, reliable bool) error {
	defer run.Release()
	span := run.All()
	entries, _ := span.Bytes()
	c.units++
	return c.rig.Receive(c.rig.now, c.member, span.Kind(), reliable, c.units, slices.Concat(span.Head(), entries))
}

func (c *client) trySend(message codec.Message) error {
	run := codec.NewRun(message.Mode.Kind(), message.Channel)
	run.AppendMessage(&message)
	return c.upload(run, message.Mode.IsReliable())
}

func (c *client) send(message codec.Message) {
	c.rig.t.Helper()
	c.rig.want(c.trySend(message), nil)
}

func (c *client) say(text string) { c.send(codec.Message{Data: []byte(text), Mode: codec.Ordered}) }

func (c *client) write(id codec.StateID, value string, options *codec.StateOptions) {
	c.rig.t.Helper()
	write := codec.State{ID: id, Owner: id.Origin, Data: []byte(value), HasOptions: options != nil}
	if options != nil {
		write.Options = *options
	}
	run := codec.NewRun(codec.KindState, 0)
	run.AppendState(&write)
	c.rig.want(c.upload(run, true), nil)
}

func (c *client) fill(keys int, value string, options *codec.StateOptions) {
	for key := range keys {
		c.write(c.key(key), value, options)
	}
}

func (c *client) ask(request codec.Control) error { return c.rig.Apply(c.rig.now, c.member, &request) }

func (c *client) askAbout(op codec.Op, id codec.StateID, member codec.MemberID) error {
	return c.ask(codec.Control{Op: op, Origin: id.Origin, Key: id.Key, Member: member})
}

func (c *client) subscribe(groups ...codec.Group) error {
	return c.ask(codec.Control{Op: codec.OpSubscribe, Groups: groups})
}

func (c *client) unsubscribe(groups ...codec.Group) error {
	return c.ask(codec.Control{Op: codec.OpUnsubscribe, Groups: groups})
}

func (c *client) leave(keepReliable bool) {
	c.left = true
	c.rig.Leave(c.rig.now, c.member, codec.Left)
	c.Queue.Leave(keepReliable)
}

func (r *rig) want(got, want error) {
	r.t.Helper()
	if !errors.Is(got, want) {
		r.t.Fatalf("got %v, want %v", got, want)
	}
}

func (c *client) wantHistory(want ...string) {
	c.rig.t.Helper()
	if !slices.Equal(c.history, want) {
		c.rig.t.Fatalf("member %d was told %q, want %q", c.id, c.history, want)
	}
	c.history = nil
}

func (c *client) wantView(want map[codec.StateID]string) {
	c.rig.t.Helper()
	if got := c.view(); !maps.Equal(got, want) {
		c.rig.t.Fatalf("member %d has %v, want %v", c.id, got, want)
	}
}
