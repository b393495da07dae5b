package framing

import (
	"bytes"
	"math"
	"net/netip"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"github.com/tickrelay/tickrelay/backpressure"
	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/session"
	"github.com/tickrelay/tickrelay/relay/internal/meter"
)

// end is all that surrounds one session: a socket that takes everything, a keeper, a worker and a seat.
type end struct {
	wire   *Wire
	link   Link
	intake Intake
	queue  backpressure.Queue
	batch  Batch

	written   []byte // the latest message
	delivered int
	wakes     []bool // whether each was prompt
}

func newEnd(t *testing.T) *end {
	e := new(end)
	e.wire = NewWire(&Config{Limits: codec.DefaultLimits(), Meter: meter.New(1 << 30), Counters: new(meter.Counters)}, e, e)
	e.link.Init(e.wire, &e.queue)
	e.intake.Init(&e.link, e)
	if refusal := e.wire.Attach(time.Second, e, netip.AddrPort{}, 0, []byte("secret")); refusal != nil {
		t.Fatal(refusal)
	}
	e.intake.Take(time.Second, time.Second)
	e.wakes = e.wakes[:0]
	return e
}

func (e *end) Write(head, body []byte) { e.written = append(append(e.written[:0], head...), body...) }

func (*end) WriteFragment(_, _ bool, _, _ []byte)    {}
func (*end) Unwritten() int                          { return 0 }
func (*end) Silence() time.Duration                  { return 0 }
func (*end) End(*codec.Error)                        {}
func (*end) Charge(int)                              {}
func (*end) Release(int)                             {}
func (*end) Advance(int)                             {}
func (*end) IsShortOfMemory() bool                   { return false }
func (*end) Linger()                                 {}
func (*end) Ended()                                  {}
func (e *end) Wake(_ time.Duration, prompt bool)     { e.wakes = append(e.wakes, prompt) }
func (*end) Moved(netip.AddrPort)                    {}
func (*end) InRoom() bool                            { return true }
func (*end) IsDeciding() bool                        { return false }
func (*end) Waiting() int                            { return 0 }
func (*end) AdmitReliable(int) bool                  { return true }
func (e *end) Deliver(time.Duration, session.Record) { e.delivered++ }
func (*end) Request(*codec.Control, int)             {}
func (*end) Tell(*codec.Control)                     {}

func (e *end) receive(t *testing.T, now time.Duration, message []byte) {
	defer e.batch.Reset()
	refusal := e.batch.Parse(message)
	if refusal == nil {
		_, refusal = e.wire.Receive(now, e, &e.batch, false)
	}
	if refusal != nil {
		t.Fatal(refusal)
	}
}

func TestOnlyUrgentSendsAndRequestsWakeTheWorkerPromptly(t *testing.T) {
	for _, c := range []struct {
		command       map[string]any
		wakes, prompt bool
	}{
		{map[string]any{"op": "ack"}, false, false},
		{map[string]any{"op": "ping"}, false, false},
		{map[string]any{"op": "send", "mode": 3}, true, false},
		{map[string]any{"op": "state"}, true, false},
		{map[string]any{"op": "send", "urgent": true}, true, true},
		{map[string]any{"op": "list"}, true, true},
	} {
		e := newEnd(t)
		for range 3 {
			e.receive(t, time.Second, mustMarshal([]any{c.command}))
		}
		if woken := len(e.wakes) > 0; woken != c.wakes || woken && (len(e.wakes) != 1 || e.wakes[0] != c.prompt) {
			t.Errorf("%v woke the worker so: %v", c.command, e.wakes)
		}
	}
}

func TestATickIsEncodedOnceAndAllocatesNothing(t *testing.T) {
	const members, ticks = 8, 100
	var ends [members]*end
	for i := range ends {
		ends[i] = newEnd(t)
	}
	data := make([]byte, 40)
	var said [2 + ticks][]byte
	for tick := range said {
		said[tick] = mustMarshal([]map[string]any{
			{"op": "ack", "seq": tick}, {"op": "send", "data": data}, {"op": "send", "mode": 3, "data": data}, {"op": "state", "data": data},
		})
	}
	var transcoder Transcoder
	tick := 0
	runTick := func() {
		now := time.Second + time.Duration(tick)*time.Second/30
		run := codec.NewTickRun(codec.KindInOrder, 0, uint64(tick))
		for i, e := range ends {
			e.receive(t, now, said[tick])
			e.wakes = e.wakes[:0]
			e.intake.Take(now, now)
			run.AppendDelivery(codec.MemberID(i+1), data)
		}
		for i, e := range ends {
			e.queue.Push(now, run.Without(i, i+1), true)
			e.link.Flush(&transcoder, Moment{Now: now})
		}
		if len(transcoder.events) != members {
			t.Fatalf("%d events were encoded for %d messages", len(transcoder.events), members)
		}
		transcoder.Release()
		run.Release()
		tick++
	}
	runTick()
	allocations := testing.AllocsPerRun(ticks, runTick)
	if e := ends[0]; e.delivered != 3*len(said) || len(e.written) < (members-1)*len(data) {
		t.Fatalf("%d commands were delivered, and the last frame has %d bytes", e.delivered, len(e.written))
	}
	if allocations > 0 && poolsKeepEverything() {
		t.Errorf("a tick allocates %v times", allocations)
	}
}

// The encoders are written out for speed, and must agree with the library at each change of size.
func TestEncodersAgreeWithTheLibrary(t *testing.T) {
	for _, limit := range []uint64{15, math.MaxInt8, math.MaxUint8, math.MaxUint16, math.MaxUint32} {
		for _, n := range []uint64{limit, limit + 1} {
			if got, want := appendUint(nil, n), mustMarshal(n); !bytes.Equal(got, want) {
				t.Errorf("the number %d is %x, want %x", n, got, want)
			}
			if n > math.MaxUint16+1 {
				continue
			}
			if got, want := appendBinaryLength(nil, int(n)), mustMarshal(make([]byte, n)); !bytes.Equal(got, want[:len(want)-int(n)]) {
				t.Errorf("%d bytes begin with %x, want %.5x", n, got, want)
			}
			if got, want := appendArrayLength(nil, int(n)), mustMarshal(make([]bool, n)); !bytes.Equal(got, want[:len(want)-int(n)]) {
				t.Errorf("%d elements begin with %x, want %.5x", n, got, want)
			}
		}
	}
}

func TestControlMessagesGetTheFieldsThatTheFramingAdds(t *testing.T) {
	for _, c := range []struct{ told, want codec.Control }{
		{codec.Control{Op: codec.OpHostChanged, Host: 3}, codec.Control{Op: codec.OpHostChanged, Host: 3, Member: 3}},
		{codec.Control{Op: codec.OpRedirect, Address: "a:1"}, codec.Control{Op: codec.OpRedirect, Address: "a:1", Reason: codec.Redirected, Detail: "to a:1"}},
		{codec.Control{Op: codec.OpMemberLeft, Member: 2}, codec.Control{Op: codec.OpMemberLeft, Member: 2}},
	} {
		e, run := newEnd(t), c.told.Run()
		e.queue.PushControl(time.Second, run.All(), 0)
		e.link.Flush(new(Transcoder), Moment{Now: time.Second})
		if want := append((&header{seq: 1}).append(nil, 1), mustMarshal(&c.want)...); !bytes.Equal(e.written, want) {
			t.Errorf("got %q, want %q", e.written, want)
		}
	}
}

// poolsKeepEverything is false under the race detector, which has them drop things at random.
func poolsKeepEverything() bool {
	info, _ := debug.ReadBuildInfo()
	return !slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}
