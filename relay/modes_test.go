package relay

import (
	"bytes"
	"encoding/binary"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/netsim"
	"github.com/tickrelay/tickrelay/internal/player"
)

// terribleLink loses 20% each way, at a round trip of 150 ms and more.
var terribleLink = netsim.Conditions{Loss: 0.2, Delay: 75 * time.Millisecond, Jitter: 50 * time.Millisecond, Duplicate: 0.05, Corrupt: 0.02}

func numbered(n, size int) []byte {
	return binary.LittleEndian.AppendUint64(make([]byte, 0, max(size, 8)), uint64(n))[:max(size, 8)]
}

func numberOf(data []byte) int { return int(binary.LittleEndian.Uint64(data)) }

func TestEveryModeArrivesAtEverySize(t *testing.T) {
	w := newWorld(t, 1, Config{})
	m := w.members("room", 2, goodLink)
	for mode := codec.Unreliable; mode <= codec.Ordered; mode++ {
		sizes := []int{0, 1, 126, 127, 1146, 1147, 1148, 1149, 1150, 1200, 4097, 16 << 10}
		if mode.IsReliable() {
			sizes = append(sizes, 1<<20)
		}
		for _, size := range sizes {
			data := make([]byte, size)
			_, _ = w.entropy.Read(data)
			m[0].events, m[1].events = nil, nil
			m[0].send(codec.Message{Data: data, Mode: mode, Channel: 7})
			w.run(5 * time.Second)
			got := m[1].eventsOf(player.Message)
			if len(got) != 1 || !bytes.Equal(got[0].Data, data) || got[0].Mode != mode || got[0].Channel != 7 || got[0].From != m[0].id() {
				t.Fatalf("%s, %d bytes: got %d messages, or a wrong one", mode, size, len(got))
			}
			if len(m[0].events) != 0 {
				t.Fatalf("%s, %d bytes: the sender got %+v", mode, size, m[0].events)
			}
		}
	}
}

func TestLateJoinerSeesRosterStateSyncedThenTraffic(t *testing.T) {
	w := newWorld(t, 1, Config{})
	a := w.members("room", 1, goodLink)[0]
	a.setState(3, []byte("idle"), nil)
	w.run(time.Hour) // far more ticks than 16 bits count
	w.every(5*time.Millisecond, func() { a.send(codec.Message{Data: []byte("live"), Mode: codec.Ordered}) })
	b := w.members("room", 1, goodLink)[0]
	var got []player.EventType
	for _, e := range b.events {
		got = append(got, e.Type)
	}
	want := []player.EventType{player.Connected, player.Joined, player.MemberJoined, player.State, player.Synced, player.Message}
	if got = slices.Compact(got); !slices.Equal(got, want) {
		t.Errorf("got events %v, want %v", got, want)
	}
	if state, message := b.eventsOf(player.State)[0], b.eventsOf(player.Message)[0]; state.Tick > 120 || message.Tick < 3600*60 {
		t.Errorf("the state is of tick %d, and the first message of tick %d", state.Tick, message.Tick)
	}
}

func TestStateThatARoomIsCreatedWithComesBeforeSynced(t *testing.T) {
	w := newWorld(t, 1, Config{TickRate: 1, Hooks: Hooks{OnRoomCreated: func(r *Room) {
		if err := r.WriteState(codec.StateID{Key: 1}, []byte("map"), nil); err != nil {
			t.Error(err)
		}
	}}})
	c := w.members("room", 1, goodLink)[0]
	w.run(2 * time.Second)
	if last := len(c.events) - 1; last != 3 || c.events[2].Type != player.State || c.events[last].Type != player.Synced {
		t.Errorf("got %+v", c.events)
	}
}

func TestOrderedMessagesAndStateSurviveATerribleLink(t *testing.T) {
	const total = 100_000
	w := newWorld(t, 1, Config{})
	m := w.members("room", 3, terribleLink)
	next, view := 0, map[codec.StateID]string{}
	m[1].onEvent = func(e *player.Event) {
		switch e.Type {
		case player.State:
			view[e.ID] = string(e.Data)
		case player.Message:
			if numberOf(e.Data) != next {
				t.Fatalf("got message %d, want %d", numberOf(e.Data), next)
			}
			next++
		}
	}
	m[2].onEvent = func(*player.Event) {}
	sent := 0
	w.every(10*time.Millisecond, func() {
		for range 20 {
			if sent < total && m[0].Send(&codec.Message{Data: numbered(sent, 32), Mode: codec.Ordered}) == nil {
				sent++
			}
		}
		m[0].flush()
	})
	// Both while the messages flow and after them, when nothing else shows a loss.
	for round := range 60 {
		want := map[codec.StateID]string{}
		for _, writer := range []*virtualClient{m[0], m[2]} {
			for key := range uint32(4) {
				value := numbered(round, 32)
				writer.setState(key, value, nil)
				want[codec.StateID{Origin: writer.id(), Key: key}] = string(value)
			}
		}
		if w.run(2 * time.Second); !maps.Equal(view, want) {
			t.Fatalf("round %d: state has not converged 2 s after its last write", round)
		}
	}
	if next != total {
		t.Errorf("%d of %d messages arrived", next, total)
	}
}
