// Package admin is `tickrelay admin`, a client of a relay's admin API.
package admin

import (
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/alecthomas/kong"
	"github.com/dustin/go-humanize"

	"github.com/tickrelay/tickrelay/cmd/tickrelay/internal/flagvalue"
	"github.com/tickrelay/tickrelay/cmd/tickrelay/internal/usage"
	"github.com/tickrelay/tickrelay/cmd/tickrelay/internal/visible"
	"github.com/tickrelay/tickrelay/codec"
)

// Command holds the subcommands, and the flags that they share.
type Command struct {
	Client client `embed:""`

	Status   statusCommand   `cmd:"" help:"Show the relay's counters."`
	Ready    readyCommand    `cmd:"" help:"Exit with 0 if the relay is ready, and 1 if it drains or does not answer."`
	Rooms    roomsCommand    `cmd:"" help:"List the rooms."`
	Members  membersCommand  `cmd:"" help:"List a room's members, those who lag first."`
	State    stateCommand    `cmd:"" help:"Print a room's state entries."`
	Record   recordCommand   `cmd:"" help:"Write a room's traffic to standard output, until the room ends or Ctrl-C."`
	Set      setCommand      `cmd:"" help:"Set properties of a room, or of a member."`
	Create   createCommand   `cmd:"" help:"Create a room, which stays until it is closed."`
	Close    closeCommand    `cmd:"" help:"Close a room."`
	Kick     kickCommand     `cmd:"" help:"Take a member out of its room."`
	Bans     bansCommand     `cmd:"" help:"List the users and addresses that are banned from a room."`
	Unban    unbanCommand    `cmd:"" help:"Lift a ban."`
	Announce announceCommand `cmd:"" help:"Send a notice to the members of one room, or of all."`
	Move     moveCommand     `cmd:"" help:"Move a running room to another node of the cluster."`
	Drain    drainCommand    `cmd:"" help:"Let the running games end, and then stop the relay."`
}

// AfterApply is kong's hook for handing the client to the subcommands.
func (c *Command) AfterApply(parsed *kong.Context) error {
	parsed.Bind(&c.Client)
	return nil
}

// table aligns its rows, and keeps each cell on its line and in its column.
type table struct{ *tabwriter.Writer }

func newTable() table { return table{tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)} }

func (t table) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = visible.Text(fmt.Sprint(cell))
	}
	_, _ = fmt.Fprintln(t, strings.Join(texts, "\t")) // buffered until Flush
}

type statusCommand struct{}

// Run prints the counters, and of the drops and closes those that have happened.
func (*statusCommand) Run(c *client) error {
	type status struct {
		Version, Listen, Key                 string
		Draining                             bool
		Sessions, Rooms, Deliveries, Resends uint64
		Uptime                               float64 `json:"uptime_ms"`
		Buffered                             uint64  `json:"buffered_bytes"`
		Messages                             uint64  `json:"messages_received"`
		Overruns                             uint64  `json:"tick_overruns"`
		DrainLeft                            *int64  `json:"drain_left_ms"`
		Drops, Closes                        map[string]uint64
	}
	table := newTable()
	counts := func(label string, byName map[string]uint64) {
		for _, name := range slices.Sorted(maps.Keys(byName)) {
			if byName[name] > 0 {
				table.row(label+name, byName[name])
			}
		}
	}
	if _, err := call(c, http.MethodGet, "status", nil, nil, func(s status) {
		for _, row := range [][]any{
			{"version", s.Version}, {"listen", s.Listen}, {"key", s.Key}, {"uptime", time.Duration(s.Uptime/1000) * time.Second},
			{"draining", s.Draining}, {"sessions", s.Sessions}, {"rooms", s.Rooms}, {"buffered", humanize.Bytes(s.Buffered)},
			{"messages", s.Messages}, {"deliveries", s.Deliveries}, {"resends", s.Resends}, {"tick overruns", s.Overruns},
		} {
			table.row(row...)
		}
		if s.DrainLeft != nil {
			table.row("drain ends in", (time.Duration(*s.DrainLeft) * time.Millisecond).Round(time.Second))
		}
		counts("drops: ", s.Drops)
		counts("closes: ", s.Closes)
	}); err != nil {
		return err
	}
	return table.Flush()
}

type readyCommand struct{}

// Run is a health check for images that have no curl.
func (*readyCommand) Run(c *client) error {
	_, err := c.fetch(http.MethodGet, "readyz", nil, nil)
	return err
}

type roomAnswer struct {
	codec.RoomInfo
	Game    string
	Lagging int
}

type roomsCommand struct {
	Search  string `arg:"" optional:"" help:"Part of the name of a room, a game or a member."`
	Lagging bool   `help:"Only rooms in which somebody lags."`
}

// Run follows the pages to the end.
func (r *roomsCommand) Run(c *client) error {
	type page struct {
		Rooms []roomAnswer
		Next  string
	}
	table := newTable()
	if !c.JSON {
		table.row("GAME", "ROOM", "CODE", "MEMBERS", "LAGGING", "TICK RATE")
	}
	for query := (url.Values{"limit": {"1000"}, "search": {r.Search}, "lagging": {strconv.FormatBool(r.Lagging)}}); ; {
		last, err := call(c, http.MethodGet, "rooms", query, nil, func(p page) {
			for _, room := range p.Rooms {
				table.row(room.Game, room.Name, room.Code, fmt.Sprintf("%d/%d", room.Members, room.Capacity), room.Lagging, room.TickRate)
			}
		})
		if err != nil {
			return err
		}
		if last.Next == "" {
			return table.Flush()
		}
		query.Set("cursor", last.Next)
	}
}

type roomName struct {
	Room string `arg:"" help:"The room's name."`
	Game string `placeholder:"NAME" help:"The room's game, if its clients name one."`
}

func (n *roomName) query() url.Values { return url.Values{"game": {n.Game}, "name": {n.Room}} }

type membersCommand struct{ roomName }

// Run prints each member's link and queues.
func (m *membersCommand) Run(c *client) error {
	type roster struct {
		Members []struct {
			ID                    int
			Name, Address, Status string
			Loss                  float64
			UploadLoss            float64 `json:"upload_loss"`
			RTT                   float64 `json:"rtt_ms"`
			Drops                 float64 `json:"drops_per_s"`
			QueueAge              float64 `json:"queue_age_ms"`
			Backlog               uint64  `json:"backlog_bytes"`
			Unreliable            uint64  `json:"unreliable_queued_bytes"`
			SendBudget            uint64  `json:"send_budget"`
		}
	}
	table := newTable()
	if _, err := call(c, http.MethodGet, "room/members", m.query(), nil, func(r roster) {
		table.row("ID", "NAME", "STATUS", "ROUND TRIP", "LOSS DOWN/UP", "DROPS/S", "QUEUED", "QUEUE AGE", "BUDGET", "ADDRESS")
		for _, m := range r.Members {
			table.row(m.ID, m.Name, m.Status, fmt.Sprintf("%.1f ms", m.RTT), fmt.Sprintf("%.0f%%/%.0f%%", 100*m.Loss, 100*m.UploadLoss),
				fmt.Sprintf("%.0f", m.Drops), humanize.Bytes(m.Backlog+m.Unreliable), fmt.Sprintf("%.0f ms", m.QueueAge), humanize.Bytes(m.SendBudget)+"/s", m.Address)
		}
	}); err != nil {
		return err
	}
	return table.Flush()
}

type createCommand struct {
	roomName
	GameVersion string            `placeholder:"V" help:"Admit only this version of the game."`
	Password    string            `placeholder:"P" help:"What members must know to join."`
	Capacity    int               `placeholder:"N" help:"Seats. Default: the relay's --max-room-size."`
	TickRate    int               `placeholder:"HZ" help:"Default: the relay's --tick-rate."`
	EmptyTTL    time.Duration     `placeholder:"D" help:"Close the room when it has been empty for this long."`
	Hidden      bool              `help:"Leave it out of listings and quick match."`
	PinnedHost  bool              `help:"Keep the first member as the host, and close the room when it is gone."`
	SeatTimeout time.Duration     `placeholder:"D" help:"Silence until a member loses its seat. Default: the relay's --seat-timeout."`
	Property    map[string]string `placeholder:"KEY=VALUE" mapsep:"none" help:"A property of the room; may be repeated."`

	ReservedProperties flagvalue.Reservations `placeholder:"KEY=WHO,..." help:"Properties that only the host or only the server may set: phase=host,result.*=server."`
}

// Run prints the new room's join code.
func (n *createCommand) Run(c *client) error {
	body := map[string]any{
		"name": n.Room, "game": n.Game, "version": n.GameVersion, "password": n.Password, "capacity": n.Capacity,
		"tick_rate": n.TickRate, "empty_ttl_ms": n.EmptyTTL.Milliseconds(), "hidden": n.Hidden, "properties": n.Property,
	}
	// A relay of the first release refuses fields that it does not know.
	if n.PinnedHost || n.SeatTimeout != 0 {
		body["pinned_host"], body["seat_timeout_ms"] = n.PinnedHost, n.SeatTimeout.Milliseconds()
	}
	if len(n.ReservedProperties) > 0 {
		body["reserved_properties"] = n.ReservedProperties
	}
	_, err := call(c, http.MethodPost, "rooms", nil, body, func(room roomAnswer) {
		fmt.Printf("created %q with the code %s\n", room.Name, visible.Text(room.Code))
	})
	return err
}

type setCommand struct {
	roomName
	Changes []string `arg:"" name:"key=value" sep:"none" help:"An empty value deletes its key."`
	Member  uint32   `placeholder:"ID" help:"Set this member's properties, not the room's."`
}

// Run sets the properties as the server, so reserved ones too.
func (s *setCommand) Run(c *client) error {
	changes := codec.Properties{}
	for _, change := range s.Changes {
		key, value, found := strings.Cut(change, "=")
		if !found {
			return usage.Fault(fmt.Errorf("expected KEY=VALUE, not %q", change))
		}
		changes[key] = value
	}
	body := map[string]any{"member": s.Member, "properties": changes}
	_, err := call(c, http.MethodPost, "room/properties", s.query(), body, func(struct{}) { fmt.Printf("properties set: %d\n", len(changes)) })
	return err
}

type closeCommand struct{ roomName }

// Run closes the room.
func (n *closeCommand) Run(c *client) error {
	_, err := call(c, http.MethodDelete, "room", n.query(), nil, func(room roomAnswer) { fmt.Printf("closed %q\n", room.Name) })
	return err
}

type kickCommand struct {
	roomName
	Member uint32 `arg:"" help:"The member's ID."`
	Detail string `placeholder:"TEXT" help:"What to tell the member."`
	Ban    bool   `help:"Also keep its user, or else its address, out of this room."`
}

// Run kicks the member.
func (k *kickCommand) Run(c *client) error {
	body := map[string]any{"member": k.Member, "detail": k.Detail, "ban": k.Ban}
	_, err := call(c, http.MethodPost, "room/kick", k.query(), body, func(struct{}) { fmt.Printf("kicked member %d\n", k.Member) })
	return err
}

type announceCommand struct {
	Text string  `arg:"" help:"At most 1 KiB."`
	Room *string `placeholder:"NAME" help:"Only this room."`
	Game string  `placeholder:"NAME" help:"That room's game."`
}

// Run sends the notice.
func (a *announceCommand) Run(c *client) error {
	path, query := "announce", url.Values(nil)
	if a.Room != nil {
		path, query = "room/announce", (&roomName{*a.Room, a.Game}).query()
	} else if a.Game != "" {
		return usage.Fault(fmt.Errorf("--game %s needs --room", a.Game))
	}
	_, err := call(c, http.MethodPost, path, query, map[string]string{"text": a.Text}, func(told struct{ Rooms int }) {
		fmt.Printf("rooms told: %d\n", told.Rooms)
	})
	return err
}

type moveCommand struct {
	roomName
	Node string `arg:"" optional:"" help:"The other node's --advertise address. Default: the least loaded node that takes the room."`
}

// Run prints where the room has gone.
func (m *moveCommand) Run(c *client) error {
	_, err := call(c, http.MethodPost, "room/move", m.query(), map[string]string{"node": m.Node}, func(moved struct{ Node string }) {
		fmt.Printf("moved %q to %s\n", m.Room, visible.Text(moved.Node))
	})
	return err
}

type drainCommand struct {
	Timeout *time.Duration `placeholder:"D" help:"How long games may go on. Default: the relay's --drain-timeout."`
}

// Run begins the drain, and does not wait for its end.
func (d *drainCommand) Run(c *client) error {
	body := map[string]int64{}
	if d.Timeout != nil {
		body["timeout_ms"] = d.Timeout.Milliseconds()
	}
	_, err := call(c, http.MethodPost, "drain", nil, body, func(answer map[string]int64) {
		fmt.Printf("draining: games have up to %v\n", time.Duration(answer["timeout_ms"])*time.Millisecond)
	})
	return err
}
