package admin_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/tickrelay/tickrelay/client"
	"github.com/tickrelay/tickrelay/codec"
)

// listed returns the rooms of a page, each with its worst status.
func (f *fixture) listed(query string) string {
	var page struct {
		Rooms []struct{ Name, Worst string }
	}
	f.must(json.Unmarshal(f.call(200, "GET", "/v1/rooms?"+query, ""), &page))
	var rooms []string
	for _, room := range page.Rooms {
		rooms = append(rooms, room.Name+":"+room.Worst)
	}
	return strings.Join(rooms, " ")
}

func TestRoomsAreSortedAndFilteredByLag(t *testing.T) {
	f := start(t)
	for _, name := range []string{"a", "b", "z"} {
		f.call(201, "POST", "/v1/rooms", `{"name":"`+name+`"}`)
	}
	sender := f.join("m", client.Config{})
	f.join("m", client.Config{Name: "never reads"})
	for query, want := range map[string]string{
		"":                          "a:ok b:ok m:dropping z:ok",
		"sort=lag":                  "m:dropping a:ok b:ok z:ok",
		"sort=lag&offset=1&limit=2": "a:ok b:ok",
		"lagging=true":              "m:dropping",
		"offset=9":                  "",
	} {
		f.until(want+" for "+query, func() bool {
			sender.Poll(nil)
			f.must(sender.TrySend(codec.Message{Mode: codec.Unreliable, Data: make([]byte, 500)}))
			return f.listed(query) == want
		})
	}
}

func TestTheMembersThatASearchFindsAreMarked(t *testing.T) {
	f := start(t)
	f.join("a", client.Config{Name: "Ada"})
	f.join("a", client.Config{Name: "Zoë"})
	f.until("both", func() bool { return len(f.server.Room("", "a").Members()) == 2 })
	for search, want := range map[string]string{"ZOE": "Zoë", "": "", "nobody": ""} {
		var answer struct {
			Members []struct {
				Name    string
				Matches bool
			}
		}
		f.must(json.Unmarshal(f.call(200, "GET", "/v1/room/members?name=a&search="+search, ""), &answer))
		marked := ""
		for _, member := range answer.Members {
			if member.Matches {
				marked += member.Name
			}
		}
		if marked != want {
			t.Errorf("%q marked %q, want %q", search, marked, want)
		}
	}
}
