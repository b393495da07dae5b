package admin

import (
	"errors"
	"net/http"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay"
)

type roomView struct {
	Game    string `json:"game"`
	Version string `json:"version"`
	codec.RoomInfo
	Lagging int     `json:"lagging"`
	Worst   problem `json:"worst"`
}

func viewRoom(room *relay.Room) roomView {
	view := roomView{RoomInfo: room.Info()}
	view.Game, view.Version = room.Game()
	for _, member := range room.Members() {
		if status := problemOf(member.Away, member.Session.Stats()); status != healthy {
			view.Lagging++
			view.Worst = max(view.Worst, status)
		}
	}
	return view
}

func (a *api) createRoom(r *http.Request) (int, any, error) {
	var body struct {
		Name     string `json:"name"`
		Game     string `json:"game"`
		Version  string `json:"version"`
		Password string `json:"password"`
		codec.RoomOptions
	}
	if err := readBody(r, &body); err != nil {
		return 0, nil, err
	}
	room, err := a.server.CreateRoom(relay.RoomSpec{Name: body.Name, Game: body.Game, Version: body.Version, Password: body.Password, Options: body.RoomOptions})
	if err != nil {
		return 0, nil, err
	}
	return http.StatusCreated, viewRoom(room), nil
}

// inRoom finds the room in the query. Names such as ".." and "a//b" would not survive in a path.
func (a *api) inRoom(act func(*http.Request, *relay.Room) (any, error)) endpoint {
	return func(r *http.Request) (int, any, error) {
		query := r.URL.Query()
		game, name, instance := query.Get("game"), query.Get("name"), query.Get("instance")
		if name == "" {
			return 0, nil, codec.BadRequest.With("name the room in the query: ?game=GAME&name=NAME")
		}
		room := a.server.Room(game, name)
		if room == nil || instance != "" && instance != room.Info().Instance {
			return 0, nil, codec.RoomNotFound.With("there is no room %q in the game %q", name, game)
		}
		answer, err := act(r, room)
		return http.StatusOK, answer, err
	}
}

func showRoom(_ *http.Request, room *relay.Room) (any, error) { return viewRoom(room), nil }

func closeRoom(_ *http.Request, room *relay.Room) (any, error) {
	view := viewRoom(room)
	room.Close(codec.RoomClosed)
	return view, nil
}

func announceInRoom(r *http.Request, room *relay.Room) (any, error) {
	text, err := readAnnouncement(r)
	if err == nil {
		err = room.Announce(text)
	}
	return map[string]int{"rooms": 1}, err
}

func (a *api) announce(r *http.Request) (int, any, error) {
	text, err := readAnnouncement(r)
	if err != nil {
		return 0, nil, err
	}
	told := 0
	for _, room := range a.server.Rooms() {
		switch err := room.Announce(text); {
		case err == nil:
			told++
		case !errors.Is(err, codec.RoomClosed) && !errors.Is(err, codec.QueueFull): // the fault is the text's
			return 0, nil, err
		}
	}
	return http.StatusOK, map[string]int{"rooms": told}, nil
}

func readAnnouncement(r *http.Request) (string, error) {
	var body struct {
		Text string `json:"text"`
	}
	err := readBody(r, &body)
	if err == nil && body.Text == "" {
		err = codec.BadRequest.With("an announcement needs a text")
	}
	return body.Text, err
}
