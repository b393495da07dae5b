package room

import (
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/feed"
)

// hostMail is a member's latest reliable message to the host.
type hostMail struct {
	routed time.Duration
	host   codec.MemberID // 0 if there is none, or its sender has been told
}

func undelivered(host codec.MemberID) codec.Control {
	return codec.Control{Op: codec.OpNotice, Reason: codec.Undelivered, Member: host, Detail: "the latest messages to the host may not have reached it"}
}

// noteHostMail follows the routing of a reliable message to the host.
func (r *Room) noteHostMail(now time.Duration, from *Member) {
	if host := r.Member(r.host); host == nil || !host.isPresent() {
		from.warn(now, undelivered(r.host))
		return
	}
	from.hostMail = hostMail{routed: now, host: r.host}
}

// reportUndelivered tells those whose messages to it, as the host, a member has not acknowledged.
func (r *Room) reportUndelivered(now time.Duration, host *Member) {
	since := host.unconfirmedSince(now)
	for _, m := range r.members {
		if m != host && m.isPresent() && m.hostMail.host == host.id && m.hostMail.routed >= since {
			m.hostMail = hostMail{}
			m.tell(now, new(undelivered(host.id)), 0)
		}
	}
}

// unconfirmedSince returns when the oldest reliable data was queued that the member's client may lack.
func (m *Member) unconfirmedSince(now time.Duration) time.Duration {
	if !m.isPresent() {
		return never
	}
	since := never
	if bytes, age := m.queue.Backlog(now); bytes > 0 {
		since = now - age
	}
	if repeater, repeats := m.profile.Data.(feed.Repeater); repeats {
		since = min(since, repeater.UnconfirmedSince())
	}
	return since
}
