package backpressure_test

import (
	"testing"

	"github.com/tickrelay/tickrelay/backpressure"
	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/testkit/fakelink"
)

// owner has all of a table's entries.
const owner = 1

// table is the least that a program needs to give a queue. Rooms give it more, which package room tests.
type table struct {
	queue   *backpressure.Queue
	tick    uint64
	values  map[uint32]string
	written map[uint32]uint64
	changed []uint32
}

func newTable(p *peer) *table {
	return &table{queue: &p.Queue, values: map[uint32]string{}, written: map[uint32]uint64{}}
}

func name(key uint32) codec.StateID { return codec.StateID{Origin: owner, Key: key} }

func (t *table) Tick() uint64 { return t.tick }

func (t *table) Read(id codec.StateID, into *codec.State) {
	value, exists := t.values[id.Key]
	*into = codec.State{ID: id, Owner: owner, Data: []byte(value), Removed: !exists}
}

func (t *table) Superseded(id codec.StateID, tick uint64) bool { return t.written[id.Key] > tick }

func (t *table) Resend(codec.MemberID) {
	for key := range uint32(len(t.values)) {
		t.queue.MarkState(name(key))
	}
}

func (t *table) write(key uint32, value string) {
	t.values[key], t.written[key] = value, t.tick+1
	t.changed = append(t.changed, key)
}

func (t *table) publish() {
	t.tick++
	run := codec.NewTickRun(codec.KindState, 0, t.tick)
	for _, key := range t.changed {
		var entry codec.State
		t.Read(name(key), &entry)
		run.AppendState(&entry)
	}
	t.changed = nil
	t.queue.PushState(run.All())
	run.Release()
}

func synced() *codec.Run { return (&codec.Control{Op: codec.OpSynced}).Run() }

// newMember returns a peer that is live in a table without entries.
func newMember(t *testing.T) (*peer, *table) {
	p := newPeer(t)
	table := newTable(p)
	p.Queue.Join(table, nil, synced(), ttl)
	p.wantFlush("synced")
	p.Acknowledge()
	p.wantFlush()
	return p, table
}

func TestJoinSendsTheStateThenSyncedAndOnlyThenTheRest(t *testing.T) {
	p := newPeer(t)
	table := newTable(p)
	table.values[0], table.values[2] = "a", "c"
	p.Queue.Join(table, []codec.StateID{name(0), name(1), name(2)}, synced(), ttl)
	p.say(codec.Unreliable, 0, 0, "unreliable")
	p.say(codec.Reliable, 0, 0, "reliable")
	p.wantFlush("0=a", "2=c", "synced", "reliable")
	table.write(0, "newer")
	table.publish()
	p.wantFlush()
	if p.Queue.Live() {
		t.Error("live before it acknowledged")
	}
	p.Acknowledge()
	p.wantFlush("0=newer", "unreliable")
}

func TestLeavingBeforeSyncedIsSentTakesItBack(t *testing.T) {
	p := newPeer(t)
	table := newTable(p)
	table.values[0] = "a"
	p.Allowance = 1
	p.Queue.Join(table, []codec.StateID{name(0)}, synced(), ttl)
	p.say(codec.Reliable, 0, 0, "promised by synced")
	p.wantFlush("0=a")
	p.Queue.Leave(true)
	p.Allowance = fakelink.Unlimited
	p.wantFlush()
}

func TestTicksThatDoNotFitBecomeEachEntrysLatestValue(t *testing.T) {
	p, table := newMember(t)
	p.Stalled = true
	for _, value := range []string{"a", "b", "c"} {
		table.write(0, value)
		table.write(1, value)
		table.publish()
		p.wantFlush()
	}
	if stats := p.Queue.Stats(); stats.StateKeys != 2 || stats.Superseded != 4 {
		t.Errorf("%+v", stats)
	}
	p.Stalled = false
	p.wantFlush("0=c", "1=c")
}

func TestLostStateIsReadAgainUnlessANewerValueHasGone(t *testing.T) {
	p, table := newMember(t)
	for key := range uint32(3) {
		table.write(key, "a")
	}
	table.publish()
	p.wantFlush("0=a", "1=a", "2=a")
	table.write(1, "b")
	table.publish()
	p.wantFlush("1=b")
	p.Settle(func(f *fakelink.Frame) bool { return f.Span.Tick() == 2 })
	if p.Queue.Has(name(0), 1) {
		t.Error("it is said to have what was lost")
	}
	p.wantFlush("0=a", "2=a")

	table.write(1, "c")
	table.publish()
	p.flush()
	p.Acknowledge()
	if !p.Queue.Has(name(0), 1) || p.Queue.Has(name(1), 3) {
		t.Error("only what was written before the last acknowledged tick is known to be there")
	}
}

func TestNewcomersEntriesAreSentAgainOnceItIsKnown(t *testing.T) {
	p, table := newMember(t)
	p.Queue.PushJoined(p.now, control("joined"), owner)
	table.write(0, "early")
	table.publish()
	p.wantFlush("joined", "0=early")
	p.Acknowledge()
	p.wantFlush("0=early")
}

func TestRemovalWaitsUntilItsOwnersPartingIsAcknowledged(t *testing.T) {
	p, _ := newMember(t)
	p.Queue.PushParting(p.now, control("left"), owner)
	p.Queue.MarkState(name(0))
	p.wantFlush("left")
	p.wantFlush()
	p.Acknowledge()
	p.wantFlush("0=")
	p.Queue.Close()
}
