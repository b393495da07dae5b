package directory

import (
	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay/internal/clusterlink"
)

// match returns the other node with the best room for a quick match, or nil.
func (c *Clustered) match(a *Applicant) *clusterlink.Node {
	if !a.Referral.mayMatchElsewhere() {
		return nil
	}
	return c.cluster.Match(a.query(a.Request), a.wantedCapacity())
}

// List implements [Directory]. It merges other nodes' rooms with a page of this node's.
func (c *Clustered) List(who *Identity, request *codec.Control) (Page, error) {
	own, err := c.local.List(who, request)
	if err != nil {
		return Page{}, err
	}
	m := merger{own: own, merged: newPage(request)}
	err = c.cluster.Visit(who.query(request), request.Cursor, func(r *clusterlink.Room) bool {
		m.addOwnUpTo(r.Info.Name)
		if r.Info.Name != m.merged.lastName() {
			m.merged.add(r.Info)
		}
		return m.merged.Cursor == ""
	})
	m.addOwnUpTo(own.lastName())
	return m.merged, err
}

// merger moves this node's rooms into a page, in the order of their names.
type merger struct{ own, merged Page }

func (m *merger) addOwnUpTo(name string) {
	for len(m.own.Rooms) > 0 && m.own.Rooms[0].Name <= name {
		next := m.own.Rooms[0]
		m.own.Rooms = m.own.Rooms[1:]
		if m.merged.add(next) && next.Name == m.own.Cursor {
			m.merged.Cursor = next.Name // this node has more, which may come before any other's
		}
	}
}
