package cluster

import (
	"slices"
	"strings"
	"sync"

	"github.com/tickrelay/tickrelay/codec"
)

var errNoDestination = codec.TryAgain.With("no other node takes the room now")

// wish says which nodes a room may move to.
type wish struct {
	address   string // empty for any
	webSocket bool
	members   int
	tried     []string // leases
}

// outbound counts the seats of rooms that are on their way to each lease, and which the view does not show yet.
type outbound struct {
	mu    sync.Mutex
	seats map[string]int
}

// unfit returns why the room cannot go to the node, or "".
func (w *wish) unfit(s *status) string {
	switch {
	case len(s.MoveKey) == 0:
		return "is of a release that cannot take rooms"
	case w.webSocket && s.WebSocket == "":
		return "advertises no WebSocket, which members of the room use"
	}
	return ""
}

// chooseDestination counts the room as that node's until done is called.
func (n *node) chooseDestination(w *wish) (chosen *candidate, done func(moved bool), err error) {
	n.outbound.mu.Lock()
	defer n.outbound.mu.Unlock()
	if w.address != "" {
		chosen, err = n.namedDestination(w)
	} else {
		chosen, err = n.lightestDestination(w)
	}
	if err != nil {
		return nil, nil, err
	}
	seats := max(w.members, typicalRoom)
	n.outbound.seats[chosen.lease] += seats
	return chosen, func(moved bool) {
		n.outbound.mu.Lock()
		defer n.outbound.mu.Unlock()
		n.outbound.seats[chosen.lease] -= seats
		if n.outbound.seats[chosen.lease] == 0 {
			delete(n.outbound.seats, chosen.lease)
		}
		if p := n.view.Load().peer(chosen.lease); moved && p != nil {
			p.sent.Add(int64((seats - 1) / typicalRoom)) // its crowd shows only in the next heartbeat
		}
	}, nil
}

func (n *node) lightestDestination(w *wish) (*candidate, error) {
	v := n.view.Load()
	v.mu.RLock()
	defer v.mu.RUnlock()
	var lightest *candidate
	for id, p := range n.others(v) {
		if !p.Node.takesRooms() || w.unfit(p.Node) != "" || slices.Contains(w.tried, id) {
			continue
		}
		c := v.candidate(id, p)
		c.seats += n.outbound.seats[id]
		if lightest == nil || c.weight(1) < lightest.weight(1) {
			lightest = c
		}
	}
	if lightest == nil {
		return nil, errNoDestination
	}
	return lightest, nil
}

// namedDestination leaves it to that node to say whether it has space.
func (n *node) namedDestination(w *wish) (*candidate, error) {
	if w.address == n.config.Advertise {
		return nil, codec.BadRequest.With("the room is on %s already", w.address)
	}
	v := n.view.Load()
	v.mu.RLock()
	defer v.mu.RUnlock()
	var known []string
	for id, p := range n.others(v) {
		if p.Node.Address != w.address {
			known = append(known, p.Node.Address)
			continue
		}
		if why := w.unfit(p.Node); why != "" {
			return nil, codec.Unsupported.With("%s %s", w.address, why)
		}
		return v.candidate(id, p), nil
	}
	slices.Sort(known)
	return nil, codec.BadRequest.With("no node advertises %q; the other nodes are [%s]", w.address, strings.Join(known, " "))
}
