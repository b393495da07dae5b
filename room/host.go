package room

import (
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/recording"
)

// Host returns the host, or 0 in an empty room.
func (r *Room) Host() codec.MemberID { return r.host }

// CheckHost returns an error unless the member is the host or the relay.
func (r *Room) CheckHost(m *Member) error {
	if m.id != r.host && !m.isRelay() {
		return codec.NotHost.With("only the host, member %d, may do that", r.host)
	}
	return nil
}

// electHost replaces a host who is gone or away by the longest-standing member who is neither.
func (r *Room) electHost(now time.Duration) {
	if r.ticker.ending {
		return // everyone is leaving, one after the other
	}
	host := r.Member(r.host)
	for _, m := range r.members {
		if m.seated && !r.rules.PinnedHost && (host == nil || host.away && !m.away) {
			host = m
		}
	}
	if host == nil {
		r.host = 0
		return
	}
	r.setHost(now, host)
}

func (r *Room) setHost(now time.Duration, m *Member) {
	if r.host == m.id {
		return
	}
	former := r.Member(r.host)
	r.host = m.id
	r.record(now, recording.Event{Type: recording.Host, Member: m.id})
	r.Broadcast(now, &codec.Control{Op: codec.OpHostChanged, Host: m.id})
	if former != nil { // a leaver bequeaths them with its kept entries
		former.lostHost = true
		r.handOver(now, former, m, func(e *entry) bool { return e.options.HostOwned })
	}
}

func (r *Room) passHost(now time.Duration, by *Member, to codec.MemberID) error {
	if err := r.CheckHost(by); err != nil {
		return err
	}
	if r.rules.PinnedHost && to != r.host {
		return codec.BadRequest.With("the room's host is pinned")
	}
	heir, err := r.find(to)
	if err == nil {
		r.setHost(now, heir)
	}
	return err
}
