package index

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tickrelay/tickrelay/codec"
)

// scan is the plain way to the same answers.
type scan map[roomKey]*Room

func (s scan) list(q Query, cursor string) (found []*Room) {
	for _, r := range s {
		allowed := q.Allowed == nil || slices.ContainsFunc(q.Allowed, func(pattern string) bool {
			prefix, wild := strings.CutSuffix(pattern, "*")
			return pattern == r.Info.Name || wild && strings.HasPrefix(r.Info.Name, prefix)
		})
		visible := r.Game == q.Game && !r.Info.Hidden && (r.AnyVersion || r.Version == q.Version)
		if visible && allowed && r.Info.Name > cursor && r.Info.Properties.Matches(q.Filter) && !slices.Contains(q.NotHeldBy, r.Holder) {
			found = append(found, r)
		}
	}
	slices.SortFunc(found, func(a, b *Room) int { return cmp.Compare(a.Info.Name, b.Info.Name) })
	return found
}

func (s scan) match(q Query, capacity int, admits func(*Room) bool) (best *Room) {
	for _, r := range s.list(q, "") {
		info := &r.Info
		open := info.Members < info.Capacity && !info.Locked && !info.HasPassword
		if open && (capacity == 0 || capacity == info.Capacity) && admits(r) && (best == nil || info.Members > best.Info.Members) {
			best = r
		}
	}
	return best
}

// dice makes rooms and queries from so few words that they often meet, and in every proportion.
type dice struct{ *rand.Rand }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

// word is mostly a common one, and sometimes rare.
func (d dice) word() string { return fmt.Sprint(d.IntN(1 << (d.IntN(3) * 4))) }

func (d dice) name(longest int) string {
	name := make([]byte, 1+d.IntN(longest))
	for i := range name {
		name[i] = "ab*\xff"[d.IntN(4)]
	}
	return string(name)
}

func (d dice) game() string { return []string{"", "g", "g", "g", "ga"}[d.IntN(5)] }

func (d dice) properties(most int) codec.Properties {
	properties := codec.Properties{}
	for range d.IntN(most + 1) {
		properties[d.word()] = []string{"", d.word(), d.word(), d.word()}[d.IntN(4)]
	}
	return properties
}

func (d dice) room() Room {
	return Room{Game: d.game(), Version: d.word(), AnyVersion: d.oneIn(10), Holder: d.word(), Info: codec.RoomInfo{
		Name: d.name(7), Members: d.IntN(6), Capacity: 3 + d.IntN(4), Properties: d.properties(6),
		Hidden: d.oneIn(10), Locked: d.oneIn(10), HasPassword: d.oneIn(10),
	}}
}

func (d dice) change(r Room) Room {
	switch other := d.room(); d.IntN(4) {
	case 0:
		r.Info.Members = other.Info.Members
	case 1:
		r.Info.Properties = r.Info.Properties.With(d.properties(2))
	case 2:
		r.Info.Hidden, r.Info.Locked, r.Info.Capacity = other.Info.Hidden, other.Info.Locked, other.Info.Capacity
	default:
		other.Game, other.Info.Name = r.Game, r.Info.Name
		return other
	}
	return r
}

func (d dice) query() Query {
	q := Query{Game: d.game(), Version: d.word(), Filter: d.properties(3)}
	if d.oneIn(3) {
		q.Allowed = []string{}
		for range d.IntN(5) {
			q.Allowed = append(q.Allowed, d.name(3)[d.IntN(2):]+[]string{"", "*"}[d.IntN(2)])
		}
	}
	if d.oneIn(4) {
		q.NotHeldBy = []string{d.word(), d.word()}
	}
	return q
}

// compare asks both the same, and reports whether they found a room.
func compare(t *testing.T, d dice, x *Index[*Room], plain scan) (found bool) {
	t.Helper()
	q := d.query()
	cursor := []string{"", d.name(4)}[d.IntN(2)]
	if got, want := slices.Collect(x.List(q, cursor)), plain.list(q, cursor); !slices.Equal(got, want) {
		t.Fatalf("%#v after %q lists %d rooms, and a scan %d or in another order", q, cursor, len(got), len(want))
	}
	capacity, banned := []int{0, 0, 4, 9}[d.IntN(4)], d.name(2)
	admits := func(r *Room) bool { return !strings.HasSuffix(r.Info.Name, banned) }
	got, found := x.Match(q, capacity, admits)
	if want := plain.match(q, capacity, admits); got != want || found != (want != nil) {
		t.Fatalf("%#v with capacity %d matches %+v, and a scan %+v", q, capacity, got, want)
	}
	return found
}

func TestIndexAnswersAsAScanDoes(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			d := dice{rand.New(rand.NewPCG(seed, 0))}
			x, plain := New[*Room](), scan{}
			var keys []roomKey
			put := func(r Room) {
				key := roomKey{r.Game, r.Info.Name}
				if plain[key] == nil {
					keys = append(keys, key)
				}
				plain[key] = &r
				x.Put(r, &r)
			}
			matches := 0
			for _, size := range []int{5, 1000, 40, 300, 0} {
				for len(keys) != size {
					if grow := len(keys) < size; len(keys) == 0 || grow != d.oneIn(4) {
						put(d.room())
					} else {
						i := d.IntN(len(keys))
						x.Remove(keys[i].game, keys[i].name)
						delete(plain, keys[i])
						keys = slices.Delete(keys, i, i+1)
					}
					if len(keys) > 0 {
						put(d.change(*plain[keys[d.IntN(len(keys))]]))
					}
					if d.oneIn(4) && compare(t, d, x, plain) {
						matches++
					}
				}
			}
			if matches < 100 {
				t.Errorf("only %d quick matches found a room", matches)
			}
			if left := len(x.order.blocks) + len(x.postings.lone) + len(x.postings.shared) + len(x.fullness); left != 0 {
				t.Errorf("%d things are left in an index without rooms", left)
			}
		})
	}
}

func TestListingStopsWhenAsked(t *testing.T) {
	x := fill(500, func(int, *Room) {})
	var got []int
	for i := range x.List(Query{Game: "game"}, roomName(99)) {
		got = append(got, i)
		if len(got) == 3 {
			break
		}
	}
	if !slices.Equal(got, []int{100, 101, 102}) {
		t.Errorf("listed %v", got)
	}
}

func TestIndexShrinksWithItsRooms(t *testing.T) {
	const rooms, keepEach = 6400, 64
	x := fill(rooms, func(int, *Room) {})
	for i := range rooms {
		if i%keepEach != 0 {
			x.Remove("game", roomName(i))
		}
	}
	if blocks := len(x.order.blocks); blocks > 7 {
		t.Errorf("100 rooms lie in %d blocks", blocks)
	}
	for p := range maps.Values(x.postings.shared) {
		if cap(p) > 4*len(p) {
			t.Errorf("a posting of %d words keeps room for %d", len(p), cap(p))
		}
	}
}

func TestTakingASeatAllocatesNothing(t *testing.T) {
	x := fill(1000, func(int, *Room) {})
	r := typicalRoom(500)
	allocations := testing.AllocsPerRun(100, func() {
		r.Info.Members = (r.Info.Members + 1) % r.Info.Capacity
		x.Put(r, 0)
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}
