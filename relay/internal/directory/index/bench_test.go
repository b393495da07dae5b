package index

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/tickrelay/tickrelay/codec"
)

func roomName(i int) string { return fmt.Sprintf("room-%06d", i) }

func typicalRoom(i int) Room {
	return Room{Game: "game", Info: codec.RoomInfo{
		Name: roomName(i), Members: i % 7, Capacity: 8,
		Properties: codec.Properties{"map": fmt.Sprint(i % 16), "mode": "ffa", "side": fmt.Sprint(i % 2)},
	}}
}

// fill returns an index of typical rooms with a change, which were created in no order. Its values are their numbers.
func fill(rooms int, change func(i int, r *Room)) *Index[int] {
	x := New[int]()
	for _, i := range rand.New(rand.NewPCG(1, 0)).Perm(rooms) {
		r := typicalRoom(i)
		change(i, &r)
		x.Put(r, i)
	}
	return x
}

func BenchmarkSearch(b *testing.B) {
	const page, exceptions = 50, 10
	for _, c := range []struct {
		name      string
		query     Query
		nearlyAll func(*Room)
	}{
		{name: "all match", query: Query{Filter: codec.Properties{"mode": "ffa"}}},
		{name: "none matches", query: Query{Filter: codec.Properties{"mode": "ffa", "map": "none"}}},
		{name: "never together", query: Query{Filter: codec.Properties{"map": "2", "side": "1"}}},
		{name: "never absent", query: Query{Filter: codec.Properties{"mode": ""}}},
		{name: "one name", query: Query{Allowed: []string{roomName(1500)}}},
		{name: "one prefix", query: Query{Allowed: []string{"room-0015*"}}},
		{name: "full", nearlyAll: func(r *Room) { r.Info.Members = r.Info.Capacity }},
		{name: "hidden", nearlyAll: func(r *Room) { r.Info.Hidden = true }},
		{name: "locked", nearlyAll: func(r *Room) { r.Info.Locked = true }},
		{name: "other version", nearlyAll: func(r *Room) { r.Version = "2" }},
	} {
		c.query.Game = "game"
		for _, rooms := range []int{1600, 16_000} {
			x := fill(rooms, func(i int, r *Room) {
				if c.nearlyAll != nil && i%(rooms/exceptions) != 0 {
					c.nearlyAll(r)
				}
			})
			b.Run(fmt.Sprintf("%s/list/%d", c.name, rooms), func(b *testing.B) {
				for b.Loop() {
					listed := 0
					x.List(c.query, "")(func(int) bool {
						listed++
						return listed < page
					})
				}
			})
			b.Run(fmt.Sprintf("%s/match/%d", c.name, rooms), func(b *testing.B) {
				for b.Loop() {
					x.Match(c.query, 0, func(int) bool { return true })
				}
			})
		}
	}
}

func BenchmarkUpdate(b *testing.B) {
	for _, rooms := range []int{1600, 16_000} {
		x := fill(rooms, func(int, *Room) {})
		before := typicalRoom(rooms / 2)
		seated, moved, hidden := before, before, before
		seated.Info.Members++
		moved.Info.Properties = before.Info.Properties.With(codec.Properties{"map": "another"})
		hidden.Info.Hidden = true
		for _, c := range []struct {
			name  string
			after Room
		}{{"seat", seated}, {"property", moved}, {"room", hidden}} {
			b.Run(fmt.Sprintf("%s/%d", c.name, rooms), func(b *testing.B) {
				states := [2]Room{c.after, before}
				for i := 0; b.Loop(); i++ {
					x.Put(states[i%2], 0)
				}
			})
		}
	}
}

func heapBytes() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// BenchmarkMemory reports the bytes of the index for each room, beside those of the room's properties.
func BenchmarkMemory(b *testing.B) {
	const rooms = 2000
	for _, c := range []struct {
		name                         string
		properties                   int
		roomsWithKey, roomsWithValue int
	}{
		{"3 common", 3, rooms, rooms / 16},
		{"256 common", 256, rooms, rooms / 16},
		{"256 own values", 256, rooms, 1},
		{"256 own keys", 256, 1, 1},
		{"256 in pairs", 256, 2, 2},
	} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				start := heapBytes()
				properties := make([]codec.Properties, rooms)
				for i := range properties {
					properties[i] = codec.Properties{}
					for k := range c.properties {
						properties[i][fmt.Sprint("key-", k, "-", i%(rooms/c.roomsWithKey))] = fmt.Sprint("value-", i%(rooms/c.roomsWithValue))
					}
				}
				withProperties := heapBytes()
				x := fill(rooms, func(i int, r *Room) { r.Info.Properties = properties[i] })
				b.ReportMetric(float64(heapBytes()-withProperties)/rooms, "index-B/room")
				b.ReportMetric(float64(withProperties-start)/rooms, "properties-B/room")
				runtime.KeepAlive(x)
				runtime.KeepAlive(properties)
			}
		})
	}
}
