package admin

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/normal"
	"github.com/tickrelay/tickrelay/relay"
)

const (
	defaultPage = 100
	maxPage     = 1000
)

var errCursor = codec.BadRequest.With("cursor must be the next of an earlier page")

// position is a room's game and name. As a cursor, it stays valid while rooms come and go.
type position [2]string

func (p position) after(other position) bool {
	return cmp.Or(strings.Compare(p[0], other[0]), strings.Compare(p[1], other[1])) > 0
}

func (p position) cursor() string {
	text, _ := json.Marshal(p) // strings always encode
	return base64.RawURLEncoding.EncodeToString(text)
}

func parseCursor(cursor string) (p position, err error) {
	text, err := base64.RawURLEncoding.DecodeString(cursor)
	if cursor != "" && (err != nil || json.Unmarshal(text, &p) != nil) {
		return p, errCursor
	}
	return p, nil
}

func pageLimit(r *http.Request, most int) (int, error) {
	limit, err := strconv.Atoi(cmp.Or(r.URL.Query().Get("limit"), strconv.Itoa(defaultPage)))
	if err != nil || limit < 1 || limit > most {
		return 0, codec.BadRequest.With("limit must be from 1 to %d", most)
	}
	return limit, nil
}

// search is folded text to look for.
type search string

func searchOf(r *http.Request) search { return search(normal.Fold(r.URL.Query().Get("search"))) }

func (s search) isIn(text string) bool { return strings.Contains(normal.Fold(text), string(s)) }

func (s search) findsMember(member relay.MemberInfo) bool {
	return s.isIn(member.Session.Name()) || s.isIn(member.Session.User())
}

// findsRoom looks at the members too: a complaint names a player more often than a room.
func (s search) findsRoom(room *relay.Room) bool {
	game, _ := room.Game()
	return s == "" || s.isIn(room.Name()) || s.isIn(game) || strings.EqualFold(room.Info().Code, string(s)) ||
		slices.ContainsFunc(room.Members(), s.findsMember)
}

// listing is what a request asks of the list of rooms, besides its game and its search.
type listing struct {
	limit, offset           int
	after                   position
	worstFirst, onlyLagging bool
}

func parseListing(r *http.Request) (l listing, err error) {
	query := r.URL.Query()
	if l.limit, err = pageLimit(r, maxPage); err != nil {
		return l, err
	}
	if l.offset, err = strconv.Atoi(cmp.Or(query.Get("offset"), "0")); err != nil || l.offset < 0 {
		return l, codec.BadRequest.With("offset must be a number of rooms to skip")
	}
	if l.onlyLagging, err = strconv.ParseBool(cmp.Or(query.Get("lagging"), "false")); err != nil {
		return l, codec.BadRequest.With("lagging must be true or false")
	}
	sort := cmp.Or(query.Get("sort"), "name")
	l.worstFirst = sort == "lag"
	switch {
	case sort != "name" && sort != "lag":
		return l, codec.BadRequest.With("sort must be name or lag")
	case l.worstFirst && query.Get("cursor") != "":
		return l, codec.BadRequest.With("the order by lag keeps changing, so it has no cursor: use offset")
	}
	l.after, err = parseCursor(query.Get("cursor"))
	return l, err
}

// listedRoom puts off the view, which reads every member, until it is needed.
type listedRoom struct {
	room   *relay.Room
	at     position
	viewed *roomView
}

func (l *listedRoom) view() *roomView {
	if l.viewed == nil {
		l.viewed = new(viewRoom(l.room))
	}
	return l.viewed
}

// findRooms returns them by game and name.
func (a *api) findRooms(r *http.Request, onlyLagging bool) (found []*listedRoom) {
	query := r.URL.Query()
	search, wantedGame := searchOf(r), normal.Name(query.Get("game"))
	for _, room := range a.server.Rooms() {
		game, _ := room.Game()
		if query.Has("game") && game != wantedGame || !search.findsRoom(room) {
			continue
		}
		listed := &listedRoom{room: room, at: position{game, room.Name()}}
		if !onlyLagging || listed.view().Lagging > 0 {
			found = append(found, listed)
		}
	}
	return found
}

func compareLag(a, b *listedRoom) int {
	return cmp.Or(cmp.Compare(b.view().Worst, a.view().Worst), cmp.Compare(b.view().Lagging, a.view().Lagging))
}

func (a *api) listRooms(r *http.Request) (int, any, error) {
	asked, err := parseListing(r)
	if err != nil {
		return 0, nil, err
	}
	rooms := a.findRooms(r, asked.onlyLagging)
	page := struct {
		Rooms []*roomView `json:"rooms"`
		Total int         `json:"total"`
		Next  string      `json:"next,omitempty"`
	}{Rooms: []*roomView{}, Total: len(rooms)}
	if asked.worstFirst {
		slices.SortStableFunc(rooms, compareLag)
	}
	rooms = slices.DeleteFunc(rooms, func(room *listedRoom) bool { return !room.at.after(asked.after) })
	rooms = rooms[min(asked.offset, len(rooms)):]
	for _, room := range rooms[:min(asked.limit, len(rooms))] {
		page.Rooms = append(page.Rooms, room.view())
	}
	if len(rooms) > asked.limit && !asked.worstFirst {
		page.Next = rooms[asked.limit-1].at.cursor()
	}
	return http.StatusOK, page, nil
}
