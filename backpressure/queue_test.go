package backpressure_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tickrelay/tickrelay/backpressure"
	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/testkit/fakelink"
)

const ttl = 250 * time.Millisecond

// peer is a queue with a test at its far end.
type peer struct {
	*fakelink.Link
	t   *testing.T
	now time.Duration
}

func newPeer(t *testing.T) *peer { return &peer{Link: fakelink.New(ttl), t: t, now: time.Second} }

// messages returns a run from one sender. A text is padded with dots to size.
func messages(mode codec.Mode, channel uint8, from codec.MemberID, size int, texts ...string) codec.Span {
	run := codec.NewTickRun(mode.Kind(), channel, 0)
	for _, text := range texts {
		run.AppendDelivery(from, []byte(text+strings.Repeat(".", max(0, size-len(text)))))
	}
	return run.All()
}

func control(name string) codec.Span { return (&codec.Control{Op: codec.Op(name)}).Run().All() }

func (p *peer) say(mode codec.Mode, channel uint8, size int, texts ...string) {
	p.Queue.Push(p.now, messages(mode, channel, 1, size, texts...), mode.IsReliable())
}

// texts returns what a frame says: a message's text, a control message's name, or an entry as key=value.
func texts(f *fakelink.Frame) (all []string) {
	if !f.HasEntries() {
		return nil
	}
	for body := f.Entries(); len(body) > 0; {
		switch f.Span.Kind() {
		case codec.KindControl:
			var message codec.Control
			_ = codec.Unmarshal(body, &message)
			return []string{string(message.Op)}
		case codec.KindState:
			var entry codec.State
			body, _ = entry.Parse(body)
			all = append(all, fmt.Sprintf("%d=%s", entry.ID.Key, entry.Data))
		default:
			var data []byte
			_, data, body, _ = codec.ParseDelivery(body)
			all = append(all, strings.TrimRight(string(data), "."))
		}
	}
	return all
}

func (p *peer) flush() (all []string) {
	for _, f := range p.Flush(p.now) {
		all = append(all, texts(&f)...)
	}
	return all
}

func (p *peer) wantFlush(want ...string) {
	p.t.Helper()
	if got := p.flush(); !slices.Equal(got, want) {
		p.t.Fatalf("sent %q, want %q", got, want)
	}
}

// units flushes, and returns each unit by its last text.
func (p *peer) units() map[string]fakelink.Frame {
	units := map[string]fakelink.Frame{}
	for _, f := range p.Flush(p.now) {
		for _, text := range texts(&f) {
			units[text] = f
		}
	}
	return units
}

func TestUnitsWaitOnlyForWhatTheyMustFollow(t *testing.T) {
	p := newPeer(t)
	p.say(codec.Ordered, 0, 0, "first")
	p.say(codec.Ordered, 1, 0, "other channel")
	p.say(codec.Reliable, 0, 0, "unordered")
	p.say(codec.Ordered, 0, 0, "second")
	u := p.units()
	if u["second"].After != u["first"].Unit || u["other channel"].After != 0 || u["unordered"].After != 0 {
		t.Errorf("%+v", u)
	}

	p.Queue.PushControl(p.now, control("barrier"), backpressure.Barrier)
	p.Queue.PushJoined(p.now, control("joined"), 2)
	p.say(codec.Reliable, 0, 0, "from the newcomer")
	u = p.units()
	if u["barrier"].Floor != 4 || u["joined"].After != u["barrier"].Unit || u["from the newcomer"].Floor != u["joined"].Unit {
		t.Errorf("%+v", u)
	}
}

func TestControlPassesAClosedWindowUnlessItMustFollowData(t *testing.T) {
	p := newPeer(t)
	p.Stalled = true
	p.say(codec.Ordered, 0, 0, "message")
	write := codec.NewRun(codec.KindState, 0)
	write.AppendState(&codec.State{Data: []byte("write")})
	p.Queue.Push(p.now, write.All(), true)
	p.Queue.PushControl(p.now, control("plain"), 0)
	p.Queue.PushControl(p.now, control("after writes"), backpressure.AfterWrites)
	p.Queue.PushControl(p.now, control("after all"), backpressure.Drain)
	p.wantFlush("plain")
	if !p.Queue.HoldsWrites() {
		t.Error("the write is not reported")
	}
	p.Stalled = false
	p.wantFlush("0=write", "message", "after writes", "after all")
}

func TestChannelsTakeTurns(t *testing.T) {
	p := newPeer(t)
	p.Allowance = 3000
	for range 50 {
		p.say(codec.Ordered, 1, 900, "bulk")
	}
	p.say(codec.Ordered, 0, 0, "chat")
	if got := p.flush(); !slices.Contains(got, "chat") {
		t.Errorf("sent %q", got)
	}
}

func TestLargeMessageIsPacedInALaneOfItsOwn(t *testing.T) {
	p := newPeer(t)
	p.say(codec.Ordered, 0, 0, "before")
	p.Queue.PushPrivate(p.now, messages(codec.Ordered, 0, 1, 10_000, "large"), 1, 100_000)
	p.Queue.PushPrivate(p.now, messages(codec.Ordered, 0, 1, 0, "after"), 1, 0)
	p.Queue.PushPrivate(p.now, messages(codec.Ordered, 0, 2, 0, "another's"), 2, 0)
	p.Queue.PushParting(p.now, control("1 left"), 1)
	p.Queue.PushParting(p.now, control("2 left"), 2)
	p.wantFlush("before", "another's", "2 left")
	p.now += 40 * time.Millisecond
	p.wantFlush()
	p.now += 40 * time.Millisecond
	p.wantFlush("large", "after", "1 left")
	if !p.Queue.HasPrivate(1, 0) {
		t.Error("the lane ended before it was acknowledged")
	}
	p.Acknowledge()
	if p.Queue.HasPrivate(1, 0) || !p.Queue.Empty() {
		t.Error("the lane outlasts its message")
	}
}

func TestAQueueHasFewPrivateLanes(t *testing.T) {
	const senders = 100
	p := newPeer(t)
	private := 0
	for sender := range codec.MemberID(senders) {
		p.Queue.PushPrivate(p.now, messages(codec.Ordered, 0, 1+sender, 5000, "large"), 1+sender, 1e9)
		if p.Queue.HasPrivate(1+sender, 0) {
			private++
		}
	}
	if got := len(p.flush()); private != 16 || got != senders {
		t.Errorf("%d lanes sent %d messages", private, got)
	}
}

func TestBacklogCountsWhatIsNotAcknowledged(t *testing.T) {
	p := newPeer(t)
	p.Allowance = 1000
	p.say(codec.Reliable, 0, 996, "a", "b", "c")
	p.flush()
	p.now += time.Second
	if bytes, age := p.Queue.Backlog(p.now); bytes < 2997 || bytes > 3100 || age != time.Second {
		t.Errorf("%d bytes, %v old", bytes, age)
	}
	if room, taking := p.Queue.Headroom(p.now, 20_000); room > 7003 || room < 6900 || !taking {
		t.Errorf("room for %d bytes; taking: %v", room, taking)
	}
	p.now += 5 * time.Second
	p.Stalled = true
	if room, taking := p.Queue.Headroom(p.now, 20_000); room != 0 || taking {
		t.Errorf("room for %d bytes; taking: %v", room, taking)
	}
}

func TestLeavingDropsAllButAMessageThatHasBegun(t *testing.T) {
	p := newPeer(t)
	p.Allowance = 1000
	p.say(codec.Ordered, 0, 2500, "begun")
	p.say(codec.Ordered, 0, 0, "waiting")
	p.wantFlush()
	p.say(codec.Unreliable, 0, 0, "unreliable")
	p.Queue.Leave(false)
	p.Allowance = fakelink.Unlimited
	p.wantFlush("begun")
	p.Acknowledge()
	p.Queue.Trim(true)
	if stats := p.Queue.Stats(); stats != (backpressure.Stats{Stale: 1}) || !p.Queue.Empty() {
		t.Errorf("%+v", stats)
	}
}

func TestUnreliableMessagesExpireAndAreBounded(t *testing.T) {
	p := newPeer(t)
	p.say(codec.Unreliable, 0, 0, "stale")
	p.now += ttl + 1
	p.say(codec.Unreliable, 0, 0, "fresh")
	p.wantFlush("fresh")
	for _, size := range []int{1, 1000} {
		for range 10_000 {
			p.say(codec.Unreliable, 0, size, "x")
		}
		before := p.Queue.Stats()
		if sent := len(p.flush()); before.Unreliable > 1<<20 || sent > 4096 || sent < 900 {
			t.Errorf("%d bytes held %d messages", before.Unreliable, sent)
		}
		p.Queue.Trim(false)
	}
}

func TestShortBudgetGoesToTheNewestTickOrEachSendersNewestMessage(t *testing.T) {
	for mode, later := range map[codec.Mode][]string{codec.Unreliable: {"old", "loud 1", "loud 2"}, codec.Sequenced: nil} {
		p := newPeer(t)
		p.Allowance = 205
		p.say(mode, 0, 100, "old")
		p.now += time.Millisecond
		p.say(mode, 0, 100, "new 1", "new 2")
		p.wantFlush("new 1", "new 2")

		p.now += time.Millisecond
		p.Queue.Push(p.now, messages(mode, 0, 2, 100, "quiet"), false)
		p.say(mode, 0, 100, "loud 1", "loud 2", "loud 3")
		p.Allowance = 204
		p.wantFlush("quiet", "loud 3")
		p.Allowance = fakelink.Unlimited
		p.wantFlush(later...)
	}
}

func TestClassesShareAShortBudgetEqually(t *testing.T) {
	p, table := newMember(t)
	p.Allowance = 3000
	var bytes [3]int
	for range 100 {
		p.now += time.Millisecond
		for key := range uint32(40) {
			table.write(key, strings.Repeat("s", 100))
			p.say(codec.Unreliable, 0, 100, "u")
			p.say(codec.Reliable, 0, 100, "r")
		}
		table.publish()
		for _, f := range p.Flush(p.now) {
			switch {
			case f.Unit != 0:
				bytes[0] += f.Size
			case f.Span.Kind() == codec.KindState:
				bytes[1] += f.Size
			default:
				bytes[2] += f.Size
			}
		}
		p.Acknowledge()
	}
	if slices.Min(bytes[:]) < 90_000 || slices.Max(bytes[:]) > 110_000 {
		t.Errorf("reliable, state and unreliable got %d", bytes)
	}
}
