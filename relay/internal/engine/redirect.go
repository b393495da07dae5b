package engine

import (
	"bytes"
	"errors"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/player"
	"github.com/tickrelay/tickrelay/relay/internal/directory"
)

// maxRedirectPart bounds a redirect's ticket, and its addresses together.
const maxRedirectPart = 4 << 10

// Redirect sends a client to another relay. As an error, it answers a request.
type Redirect struct{ message codec.Control }

func (r *Redirect) Error() string { return "redirect to " + r.message.Address }

// NewRedirect checks the fields of a relay.Redirect, and copies the ticket.
func NewRedirect(address, webSocket, room string, ticket []byte) (*Redirect, error) {
	hostPort, key, err := player.ParseAddress(address)
	if err != nil {
		return nil, err
	}
	if len(ticket) > maxRedirectPart || len(webSocket)+len(room)+len(hostPort) > maxRedirectPart {
		return nil, errors.New("a redirect's ticket and addresses have at most 4 KiB each")
	}
	r := &Redirect{codec.Control{Op: codec.OpRedirect, Address: hostPort, WebSocket: webSocket, Room: room, Ticket: bytes.Clone(ticket)}}
	if key != nil {
		r.message.RelayKey = key[:]
	}
	return r, nil
}

// redirectIfElsewhere turns the directory's word that a room is on another node into a redirect.
func redirectIfElsewhere(err error) error {
	elsewhere, ok := errors.AsType[*directory.Elsewhere](err)
	if !ok {
		return err
	}
	to, err := NewRedirect(elsewhere.Node.Address, elsewhere.Node.WebSocket, "", elsewhere.Ticket)
	if err != nil {
		return err
	}
	return to
}
