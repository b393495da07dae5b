package directory

import (
	"crypto/sha256"
	"encoding/base64"
	"io"
	"strings"

	"github.com/tickrelay/tickrelay/codec"
)

// A ticket is its room's code, a dash and a secret. So any node of a cluster can find the room.
const (
	ticketSeparator = "-"
	secretBytes     = 18
)

// ErrNoSeat refuses a ticket.
var ErrNoSeat = codec.SeatNotFound.With("the ticket is wrong or used up, or its seat is lost")

// TicketHash is all that a relay keeps of a ticket. The zero value matches none.
type TicketHash [sha256.Size]byte

// HashTicket returns the hash of any text.
func HashTicket(ticket string) TicketHash { return sha256.Sum256([]byte(ticket)) }

// NewTicket returns a secret that leads to the room.
func (e *Entry) NewTicket(random io.Reader) string {
	return e.Facts().Info.Code + ticketSeparator + base64.RawURLEncoding.EncodeToString(randomBytes(random, secretBytes))
}

// RequestByTicket returns the join that a ticket stands for. Its other fields mean nothing.
func RequestByTicket(join *codec.Control) *codec.Control {
	code, _, _ := strings.Cut(join.Seat, ticketSeparator)
	if code == "" {
		code = ticketSeparator // no room's code, and so a wrong guess
	}
	return &codec.Control{Op: join.Op, ID: join.ID, How: codec.JoinExisting, Code: code, Seat: join.Seat, Data: join.Data}
}

// findSeat returns the seat that the applicant comes back to, or 0 if it is a newcomer.
func (d *Local) findSeat(e *Entry, a *Applicant) (codec.MemberID, error) {
	switch {
	case a.Request.Seat != "":
		member := e.Room.SeatOfTicket(HashTicket(a.Request.Seat), a.User)
		if member == 0 {
			d.guesses.fail(d.config.Clock(), a.Prefix)
			return 0, ErrNoSeat
		}
		return member, nil
	case a.Request.Rejoin && a.User != "" && !a.quickMatch():
		return e.Room.SeatOfUser(a.User), nil
	}
	return 0, nil
}
