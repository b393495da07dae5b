package relay

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tickrelay/tickrelay/codec"
)

func TestListingIsPagedAndFiltered(t *testing.T) {
	w := newWorld(t, 1, Config{})
	var want []string
	for i := range 300 {
		spec := RoomSpec{Name: fmt.Sprintf("room%03d", i), Options: codec.RoomOptions{Hidden: i%10 == 0, Properties: codec.Properties{"map": fmt.Sprint(i % 2)}}}
		_, err := w.server.CreateRoom(spec)
		wantNoError(t, err)
		if i%2 == 0 && i%10 != 0 {
			want = append(want, spec.Name)
		}
	}
	c := w.guest()
	wantSame(t, "default page", len(c.must(&codec.Control{Op: codec.OpList}).Rooms), 50)
	wantSame(t, "largest page", len(c.must(&codec.Control{Op: codec.OpList, Limit: 1000}).Rooms), 200)
	var got []string
	for cursor := ""; cursor != "" || got == nil; {
		page := c.must(&codec.Control{Op: codec.OpList, Filter: codec.Properties{"map": "0"}, Cursor: cursor, Limit: 7})
		for _, info := range page.Rooms {
			got = append(got, info.Name+info.Code) // a listing gives away no code
			w.server.Room("", info.Name).Close("") // nor does a cursor depend on its room
		}
		cursor = page.Cursor
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestListingOfLargeRoomsComesInSmallerPages(t *testing.T) {
	w := newWorld(t, 1, Config{})
	for range 20 {
		_, err := w.server.CreateRoom(RoomSpec{Options: codec.RoomOptions{Properties: codec.Properties{"k": strings.Repeat("v", 16_000)}}})
		wantNoError(t, err)
	}
	c, listed, pages := w.guest(), 0, 0
	for cursor := ""; cursor != "" || pages == 0; pages++ {
		page := c.must(&codec.Control{Op: codec.OpList, Cursor: cursor})
		listed, cursor = listed+len(page.Rooms), page.Cursor
	}
	if listed != 20 || pages < 5 {
		t.Errorf("%d rooms in %d pages", listed, pages)
	}
}

func quickMatchOf(capacity int, filter codec.Properties) *codec.Control {
	return &codec.Control{Op: codec.OpJoin, How: codec.QuickMatch, Options: &codec.RoomOptions{Capacity: capacity}, Filter: filter}
}

func TestQuickMatchPutsAHundredClientsInTwentyFiveRooms(t *testing.T) {
	slow := Hooks{OnCreate: func(context.Context, *Session, *RoomSpec) error { return nil }}
	for _, hooks := range []Hooks{{}, slow} {
		w := newWorld(t, 1, Config{Hooks: hooks})
		w.hookTime = 50 * time.Millisecond
		for range 100 {
			w.guest()
		}
		w.run(time.Second)
		for _, c := range w.clients {
			c.ask(quickMatchOf(4, nil))
		}
		w.run(time.Second)
		wantSame(t, "rooms", len(w.server.Rooms()), 25)
		for _, c := range w.clients {
			wantSame(t, c.name+"'s roster", len(c.Room().Members), 4)
		}
	}
}

func TestQuickMatchPassesOverRoomsThatDoNotFit(t *testing.T) {
	w := newWorld(t, 1, Config{})
	dust := codec.Properties{"map": "dust"}
	for _, spec := range []RoomSpec{
		{Name: "hidden", Options: codec.RoomOptions{Capacity: 4, Properties: dust, Hidden: true}},
		{Name: "locked", Options: codec.RoomOptions{Capacity: 4, Properties: dust, Locked: true}},
		{Name: "password", Password: "p", Options: codec.RoomOptions{Capacity: 4, Properties: dust}},
		{Name: "version", Version: "2", Options: codec.RoomOptions{Capacity: 4, Properties: dust}},
		{Name: "game", Game: "other", Options: codec.RoomOptions{Capacity: 4, Properties: dust}},
		{Name: "size", Options: codec.RoomOptions{Capacity: 8, Properties: dust}},
		{Name: "map", Options: codec.RoomOptions{Capacity: 4}},
	} {
		_, err := w.server.CreateRoom(spec)
		wantNoError(t, err)
	}
	made := w.guest().enters(quickMatchOf(4, dust)).Room().Info
	wantSame(t, "rooms", len(w.server.Rooms()), 8)
	wantSame(t, "the new room's map", made.Properties["map"], "dust")
	wantSame(t, "the fullest room", w.guest().enters(quickMatchOf(0, nil)).Room().Info.Name, made.Name)
}

func TestGamesAndVersionsAreKeptApart(t *testing.T) {
	w := newWorld(t, 1, Config{})
	w.guestAs(codec.Control{Game: "chess", Version: "1.0"}).enters(joinNamed("x"))
	wantSame(t, "ID in another game's room", w.guestAs(codec.Control{Game: "go", Version: "1.0"}).enters(joinNamed("x")).id(), 1)
	newer := w.guestAs(codec.Control{Game: "chess", Version: "2.0"})
	wantSame(t, "listed rooms", len(newer.must(&codec.Control{Op: codec.OpList}).Rooms), 0)
	reply, _ := newer.call(joinNamed("x"))
	if reply.Reason != codec.WrongGameVersion || !strings.Contains(reply.Detail, "1.0") || !strings.Contains(reply.Detail, "2.0") {
		t.Errorf("got %v", reply.Err())
	}
}
