package ws_test

import (
	"encoding/binary"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tickrelay/tickrelay/client"
	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay"
	"github.com/tickrelay/tickrelay/relay/ws"
)

// publish writes the count of its rounds to 16 keys, 60 times a second, until stop is called.
func publish(c *client.Client, rounds *atomic.Int64) (stop func()) {
	done := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		ticker := time.NewTicker(time.Second / 60)
		defer ticker.Stop()
		for value := make([]byte, 200); ; c.Flush() {
			select {
			case <-done:
				return
			case <-ticker.C:
			}
			binary.LittleEndian.PutUint64(value, uint64(rounds.Add(1)))
			for key := range uint32(16) {
				_ = c.SetState(key, value) // the reader would wait in vain
			}
		}
	})
	return func() { close(done); running.Wait() }
}

// A reader that takes a tenth of the traffic would, behind a plain queue, lag by nine tenths of all rounds.
func TestSlowReaderGetsFreshState(t *testing.T) {
	t.Parallel()
	s := newSite(t, relay.Config{}, ws.Config{})
	peer, b := s.udpMember(), s.browserMember()
	var rounds atomic.Int64
	defer publish(peer, &rounds)()
	var lags []int64
	for rounds.Load() < 360 {
		for _, e := range b.read().Events {
			if e.Op == "state" {
				time.Sleep(10 * time.Millisecond) // the slowness under test
				if now := rounds.Load(); now > 180 {
					lags = append(lags, now-int64(binary.LittleEndian.Uint64(e.Data)))
				}
			}
		}
		b.acknowledge()
	}
	slices.Sort(lags)
	median := lags[len(lags)/2]
	t.Logf("%d values lagged by a median of %d rounds, and at most %d", len(lags), median, lags[len(lags)-1])
	if median > 90 {
		t.Fatal("the reader falls behind")
	}
}

func TestReaderThatStopsGetsNoBacklogOfState(t *testing.T) {
	t.Parallel()
	s := newSite(t, relay.Config{}, ws.Config{})
	peer, b := s.udpMember(), s.browserMember()
	var rounds atomic.Int64
	stop := publish(peer, &rounds)
	s.eventually("four seconds of state", func() bool { return rounds.Load() >= 240 })
	stop()
	values := 0
	for int64(binary.LittleEndian.Uint64(b.await("state").Data)) != rounds.Load() {
		values++
	}
	if t.Logf("%d old values came first, of %d written", values, 16*rounds.Load()); values > 16*30 {
		t.Fatal("that is a backlog")
	}
}

func TestReaderThatStopsDelaysNobodyAndIsClosedAtTheCap(t *testing.T) {
	t.Parallel()
	s := newSite(t, relay.Config{UploadRate: 16 << 20, FanOutRate: 64 << 20, MaxReliableSize: 64 << 10, MaxBacklog: 1 << 20}, ws.Config{})
	sender, healthy, stopped := s.udpMember(), s.udpMember(), s.browserMember()
	var most int
	var left codec.Reason
	for left == "" {
		check(t, sender.Send(s.ctx, codec.Message{Data: make([]byte, 32<<10), Mode: codec.Ordered}))
		for e := (client.Event{}); e.Type != client.Message; {
			if e = must(healthy.Next(s.ctx)); e.Type == client.MemberLeft {
				left = e.Reason
			}
		}
		most = max(most, int(s.server.Stats().Buffered))
	}
	wantReason(t, left, codec.TooSlow)
	if t.Logf("the relay held at most %d bytes", most); most == 0 || most > 3<<20 {
		t.Fatal("that is not within its bounds")
	}
	stopped.wantClosed(codec.TooSlow)
}

// The relay takes 8 KiB a second here, so the send queue stays full.
func TestFullSendQueuePushesBackButAcknowledgementsPass(t *testing.T) {
	t.Parallel()
	s := newSite(t, relay.Config{UploadRate: 8 << 10}, ws.Config{})
	peer, b := s.udpMember(), s.browserMember()
	large := fields{"op": "send", "mode": 3, "data": make([]byte, 900<<10)}
	for sent := range int64(3) {
		// Three at once would be over the limit on commands that are not taken, unless a tick came between them.
		for b.taken < 1+sent {
			b.read()
		}
		b.say(large)
	}
	for n := range 5 {
		check(t, peer.Send(s.ctx, numbered(n)))
		b.await("message")
		b.say(fields{"op": "ping"})
		b.await("pong")
	}
	if b.taken != 3 {
		t.Fatalf("%d commands are taken, want the join and two messages", b.taken)
	}
	b.say(large)
	b.say(large)
	b.wantClosed(codec.QueueFull)
}

// The relay takes 8 KiB a second here, so the first message would keep the second waiting for two minutes.
func TestHandlerOverItsMemoryClosesTheLargestHolder(t *testing.T) {
	t.Parallel()
	s := newSite(t, relay.Config{UploadRate: 8 << 10}, ws.Config{MaxBuffered: 512 << 10})
	light, heavy := s.browserMember(), s.browserMember()
	heavy.say(fields{"op": "send", "mode": 3, "data": make([]byte, 900<<10)})
	for heavy.taken < 2 {
		heavy.read()
	}
	light.say(fields{"op": "send", "mode": 3, "data": make([]byte, 40<<10)})
	heavy.wantClosed(codec.OutOfMemory)
	light.await("member_left")
}

// An intake that missed its deadlines for pacing would take minutes.
func TestLargeMessagesGoUp(t *testing.T) {
	t.Parallel()
	s := newSite(t, relay.Config{UploadRate: 8 << 20}, ws.Config{})
	peer, b := s.udpMember(), s.browserMember()
	for range 6 {
		b.say(fields{"op": "send", "mode": 3, "data": make([]byte, 1<<20)})
		for peer.Stats().ReceiveQueue == 0 {
			b.say(fields{"op": "ping"})
			b.await("pong")
			time.Sleep(50 * time.Millisecond)
		}
		s.await(peer, client.Message)
	}
}
