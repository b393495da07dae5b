package join

import (
	"sync"

	"github.com/tickrelay/tickrelay/client"
	"github.com/tickrelay/tickrelay/codec"
)

// hostEntry chooses the entry that --host-owned writes: of those with key 0 that the member owns, the one of the
// earliest origin, so that each host goes on where the last one stopped. Without any, it creates its own.
type hostEntry struct {
	client *client.Client

	mu         sync.Mutex
	self, host codec.MemberID
	synced     bool
	owners     map[codec.MemberID]codec.MemberID // by origin, of each entry with key 0
	written    codec.MemberID                    // the origin that got the latest line
	latest     []byte
}

// write fails with [codec.NotInRoom] until the room's entries are known.
func (h *hostEntry) write(text []byte) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.synced {
		return codec.NotInRoom
	}
	h.latest = append(h.latest[:0], text...)
	return h.writeLatest()
}

func (h *hostEntry) writeLatest() error {
	h.written = h.choose()
	if _, exists := h.owners[h.written]; !exists {
		h.owners[h.written] = h.host
	}
	defer h.client.Flush()
	return h.client.WriteState(codec.StateID{Origin: h.written}, h.latest, &codec.StateOptions{HostOwned: true})
}

func (h *hostEntry) choose() (earliest codec.MemberID) {
	for origin, owner := range h.owners {
		if owner == h.self && (earliest == 0 || origin < earliest) {
			earliest = origin
		}
	}
	if earliest == 0 {
		return h.self
	}
	return earliest
}

// follow takes each event before it is printed, since a script may answer it with a line.
func (h *hostEntry) follow(e *client.Event) {
	h.mu.Lock()
	defer h.mu.Unlock()
	aboutKey0 := e.ID.Key == 0 && e.ID.Origin != 0
	switch {
	case e.Type == client.Joined:
		h.self, h.host = e.From, e.Host
		h.owners = map[codec.MemberID]codec.MemberID{}
	case e.Type == client.Synced:
		h.synced = true
		h.pass(0, h.host) // what the relay kept while the room was empty
	case e.Type == client.Left:
		h.synced = false
	case e.Type == client.HostChanged:
		h.pass(h.host, e.Host)
		h.host = e.Host
	case e.Type == client.State && aboutKey0:
		h.owners[e.ID.Origin] = e.From
	case e.Type == client.StateRemoved && aboutKey0:
		delete(h.owners, e.ID.Origin)
	case e.Type == client.Notice && e.Reason == codec.NotOwner && aboutKey0 && e.ID.Origin != h.self:
		h.disown(e.ID.Origin)
	}
}

// pass assumes that all of a host's entries go with the role. The relay says which did only at the next tick.
func (h *hostEntry) pass(from, to codec.MemberID) {
	for origin, owner := range h.owners {
		if owner == from {
			h.owners[origin] = to
		}
	}
}

// disown follows a refused write to an entry that did not go with the role after all.
func (h *hostEntry) disown(origin codec.MemberID) {
	if h.host != h.self {
		return
	}
	delete(h.owners, origin)
	if origin == h.written {
		_ = h.writeLatest() // an event tells why the member is out of the room
	}
}
