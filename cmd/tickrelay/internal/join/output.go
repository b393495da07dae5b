package join

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"time"
	"unicode/utf8"

	"github.com/tickrelay/tickrelay/client"
	"github.com/tickrelay/tickrelay/cmd/tickrelay/internal/visible"
	"github.com/tickrelay/tickrelay/codec"
)

// eventLine is a line of join's JSON. A pointer marks a field that is printed even when it is zero.
type eventLine struct {
	Event      string           `json:"event"`
	ID         *codec.MemberID  `json:"id,omitempty"`
	Host       *codec.MemberID  `json:"host,omitempty"`
	Seat       string           `json:"seat,omitempty"`
	Code       string           `json:"code,omitempty"`
	Rejoined   *bool            `json:"rejoined,omitempty"`
	Name       *string          `json:"name,omitempty"`
	User       string           `json:"user,omitempty"`
	From       *codec.MemberID  `json:"from,omitempty"`
	Origin     *codec.MemberID  `json:"origin,omitempty"`
	Key        *uint32          `json:"key,omitempty"`
	Data       *string          `json:"data,omitempty"`
	Binary     []byte           `json:"data_base64,omitempty"` // the exact bytes of data that is not UTF-8
	Channel    *uint8           `json:"channel,omitempty"`
	Tick       *uint64          `json:"tick,omitempty"`
	Properties codec.Properties `json:"properties,omitempty"`
	Reason     codec.Reason     `json:"reason,omitempty"`
	Detail     string           `json:"detail,omitempty"`
	Deadline   int64            `json:"deadline_ms,omitempty"`
}

// eventPrinter writes one line for each event, with a single write.
type eventPrinter struct {
	out    io.Writer
	json   bool
	client *client.Client
	names  map[codec.MemberID]string // of the members, as of the events printed so far
}

func (p *eventPrinter) print(e *client.Event) error {
	who, data := p.label(e.From), string(e.Data)
	var binary []byte
	if !utf8.Valid(e.Data) {
		binary = e.Data
	}
	switch e.Type {
	case client.Joined:
		return p.joined(e)
	case client.Left:
		return p.line(eventLine{Event: "rejoining", Reason: e.Reason}, "* rejoining after: %s", e.Reason)
	case client.MemberJoined:
		p.names[e.From] = e.Name
		return p.line(eventLine{Event: "peer_joined", ID: &e.From, Name: &e.Name, User: e.User, Properties: e.Properties}, "* %s joined", p.label(e.From))
	case client.MemberLeft:
		delete(p.names, e.From)
		return p.line(eventLine{Event: "peer_left", ID: &e.From, Reason: e.Reason}, "* %s is gone: %s", who, e.Reason)
	case client.Message:
		return p.line(eventLine{Event: "message", From: &e.From, Data: &data, Binary: binary, Channel: &e.Channel, Tick: &e.Tick}, "<%s> %s", who, data)
	case client.State:
		return p.line(eventLine{Event: "state", From: &e.From, Origin: &e.ID.Origin, Key: &e.ID.Key, Data: &data, Binary: binary}, "<%s> [%d] = %s", who, e.ID.Key, data)
	case client.StateRemoved:
		return p.line(eventLine{Event: "state_removed", From: &e.ID.Origin, Key: &e.ID.Key}, "* key %d of %s is removed", e.ID.Key, p.label(e.ID.Origin))
	case client.HostChanged:
		return p.line(eventLine{Event: "host_changed", ID: &e.Host}, "* the host is now %s", p.label(e.Host))
	case client.MemberAway:
		return p.line(eventLine{Event: "peer_away", ID: &e.From}, "* %s is away", who)
	case client.MemberBack:
		format := "* %s is back"
		if e.Rejoined {
			format = "* %s has rejoined"
		}
		return p.line(eventLine{Event: "peer_back", ID: &e.From, Rejoined: &e.Rejoined}, format, who)
	case client.MemberChanged:
		return p.line(eventLine{Event: "peer_changed", ID: &e.From, Properties: e.Properties}, "* %s changed: %q", who, e.Properties)
	case client.RoomChanged:
		return p.line(eventLine{Event: "room_changed", From: &e.From, Properties: e.Properties}, "* %s changed the room: %q", who, e.Properties)
	case client.Notice:
		return p.notice(e)
	}
	return nil
}

func (p *eventPrinter) notice(e *client.Event) error {
	text := (&codec.Error{Reason: e.Reason, Detail: e.Detail}).Error()
	if e.Deadline > 0 {
		text += fmt.Sprintf(" (the room ends within %v)", e.Deadline.Round(100*time.Millisecond))
	}
	return p.line(eventLine{Event: "notice", Reason: e.Reason, Detail: e.Detail, Deadline: e.Deadline.Milliseconds()}, "* notice: %s", text)
}

func (p *eventPrinter) joined(e *client.Event) error {
	p.names = map[codec.MemberID]string{0: "relay", e.From: "you"}
	room := p.client.Room()
	if room.Self != 0 {
		fmt.Fprintln(os.Stderr, visible.Text(fmt.Sprintf("room %s, join code %s, %d Hz", room.Name, room.Code, room.TickRate)))
	}
	if e.Seat != "" && !p.json {
		fmt.Fprintln(os.Stderr, visible.Text("to reclaim this seat: --seat "+e.Seat))
	}
	line := eventLine{Event: "joined", ID: &e.From, Host: &e.Host, Seat: e.Seat, Code: room.Code}
	return p.line(line, "* joined as #%d; the host is #%d", e.From, e.Host)
}

func (p *eventPrinter) closed(reason codec.Reason) error {
	return p.line(eventLine{Event: "closed", Reason: reason}, "* closed: %s", reason)
}

// label puts the ID first, where no choice of name can pose as another member.
func (p *eventPrinter) label(id codec.MemberID) string {
	if name := p.names[id]; name != "" {
		return fmt.Sprintf("#%d %s", id, name)
	}
	return fmt.Sprintf("#%d", id)
}

func (p *eventPrinter) line(object eventLine, format string, args ...any) error {
	if p.json {
		encoder := json.NewEncoder(visible.JSON{Out: p.out})
		encoder.SetEscapeHTML(false)
		return encoder.Encode(object)
	}
	_, err := fmt.Fprintln(p.out, visible.Text(fmt.Sprintf(format, args...)))
	return err
}
