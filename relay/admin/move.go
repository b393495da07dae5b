package admin

import (
	"context"
	"net/http"
	"time"

	"github.com/tickrelay/tickrelay/relay"
)

// moveTimeout ends a move before `tickrelay admin` stops waiting for the answer.
const moveTimeout = 8 * time.Second

type moveBody struct {
	Node string `json:"node"`
}

func (a *api) move(r *http.Request, room *relay.Room) (any, error) {
	var body moveBody
	if err := readBody(r, &body); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(r.Context(), moveTimeout)
	defer cancel()
	node, err := a.server.MoveRoom(ctx, room, body.Node)
	return moveBody{node}, err
}
