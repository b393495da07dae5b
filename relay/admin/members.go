package admin

import (
	"cmp"
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay"
	"github.com/tickrelay/tickrelay/relay/internal/seam"
)

// problem says why a member lags. A greater one is worse.
type problem int

const (
	healthy problem = iota
	highLatency
	highLoss
	dropping
	backlogged
	away
)

// Where a player begins to notice.
const (
	noticeableRTT      = 250 * time.Millisecond
	noticeableLoss     = 0.05
	noticeableQueueAge = time.Second
)

// MarshalText gives the name that the API shows.
func (p problem) MarshalText() ([]byte, error) {
	return []byte([...]string{"ok", "latency", "loss", "dropping", "backlog", "away"}[p]), nil
}

func problemOf(isAway bool, link relay.SessionStats) problem {
	switch {
	case isAway:
		return away
	case link.QueueAge > noticeableQueueAge:
		return backlogged
	case link.DropRate > 0:
		return dropping
	case max(link.Loss, link.UploadLoss) > noticeableLoss:
		return highLoss
	case link.RTT > noticeableRTT:
		return highLatency
	}
	return healthy
}

type memberView struct {
	ID         codec.MemberID   `json:"id"`
	Name       string           `json:"name"`
	User       string           `json:"user"`
	Address    string           `json:"address"`
	Host       bool             `json:"host"`
	Properties codec.Properties `json:"properties,omitempty"`
	Status     problem          `json:"status"`
	Matches    bool             `json:"matches,omitempty"` // the request's search

	RTT          float64 `json:"rtt_ms"`
	Jitter       float64 `json:"jitter_ms"`
	Silence      float64 `json:"silence_ms"`
	Loss         float32 `json:"loss"`
	UploadLoss   float32 `json:"upload_loss"`
	SendBudget   int     `json:"send_budget"`
	DatagramSize int32   `json:"datagram_size"`

	QueueAge         float64 `json:"queue_age_ms"`
	Backlog          int     `json:"backlog_bytes"`
	UnreliableQueued int     `json:"unreliable_queued_bytes"`
	StateQueued      int     `json:"state_queued"`
	Held             int     `json:"held_bytes"`
	DropRate         float32 `json:"drops_per_s"`

	BytesSent     uint64 `json:"bytes_sent"`
	BytesReceived uint64 `json:"bytes_received"`
	Resends       uint64 `json:"resends"`
	Stale         uint64 `json:"stale"`
	Superseded    uint64 `json:"superseded"`
}

func viewMember(member relay.MemberInfo) memberView {
	session := member.Session
	link := session.Stats()
	return memberView{
		ID: member.ID, Name: session.Name(), User: session.User(), Address: session.Addr().String(), Host: member.Host,
		Properties: member.Properties, Status: problemOf(member.Away, link),
		RTT: milliseconds(link.RTT), Jitter: milliseconds(link.Jitter), Silence: milliseconds(link.Silence),
		Loss: link.Loss, UploadLoss: link.UploadLoss, SendBudget: link.SendBudget, DatagramSize: link.DatagramSize,
		QueueAge: milliseconds(link.QueueAge), Backlog: link.Backlog, UnreliableQueued: link.UnreliableQueued,
		StateQueued: link.StateQueued, Held: link.Held, DropRate: link.DropRate,
		BytesSent: link.BytesSent, BytesReceived: link.BytesReceived, Resends: link.Resends, Stale: link.Stale, Superseded: link.Superseded,
	}
}

// severity ranks members with the same problem. Round trips count in steps, so that noise does not shuffle the list.
func (m *memberView) severity() float64 {
	const stepMillis = 25
	switch m.Status {
	case away:
		return m.Silence
	case backlogged:
		return m.QueueAge
	case dropping:
		return float64(m.DropRate)
	case highLoss:
		return float64(max(m.Loss, m.UploadLoss))
	}
	return math.Floor(m.RTT / stepMillis)
}

func (a *api) listMembers(r *http.Request, room *relay.Room) (any, error) {
	seam.Of(a.server).MeasureIfQuiet(room)
	members, search := []memberView{}, searchOf(r)
	for _, member := range room.Members() {
		view := viewMember(member)
		view.Matches = search != "" && search.findsMember(member)
		members = append(members, view)
	}
	slices.SortFunc(members, func(a, b memberView) int {
		return cmp.Or(cmp.Compare(b.Status, a.Status), cmp.Compare(b.severity(), a.severity()), cmp.Compare(a.ID, b.ID))
	})
	return map[string]any{"room": viewRoom(room), "members": members}, nil
}

func kick(r *http.Request, room *relay.Room) (any, error) {
	var body struct {
		Member codec.MemberID `json:"member"`
		Detail string         `json:"detail"`
		Ban    bool           `json:"ban"`
	}
	const maxDetail = 256
	if err := readBody(r, &body); err != nil {
		return nil, err
	}
	if len(body.Detail) > maxDetail {
		return nil, codec.BadRequest.With("detail has at most %d bytes, not %d", maxDetail, len(body.Detail))
	}
	if body.Ban {
		return body, room.Ban(body.Member, body.Detail)
	}
	return body, room.Kick(body.Member, body.Detail)
}
