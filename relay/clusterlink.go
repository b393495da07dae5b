package relay

import (
	"errors"
	"net/netip"

	"github.com/tickrelay/tickrelay/relay/internal/clusterlink"
)

func (s *Server) joinCluster(cluster clusterlink.Directory) (clusterlink.Relay, error) {
	d := &s.directory
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.cluster != nil || s.served.Load() || len(d.byCode) > 0 {
		return nil, errors.New("a relay joins a cluster once, before it serves or creates a room")
	}
	d.cluster, d.creating, d.guesses.unshared = cluster, map[creation]chan struct{}{}, map[netip.Prefix]int{}
	return (*clusterNode)(s), nil
}

// clusterNode keeps what the cluster calls out of the Server's method set.
type clusterNode Server

func (n *clusterNode) Load(typical int) clusterlink.Load {
	d := &n.directory
	d.mu.Lock()
	defer d.mu.Unlock()
	load := clusterlink.Load{
		MaxSessions: n.config.MaxSessions,
		Full:        len(d.byCode) >= n.config.MaxRooms || n.sessions.count() >= n.config.MaxSessions,
	}
	for _, r := range d.byCode {
		load.Crowd += max(0, r.info.Members-typical)
	}
	return load
}

func (n *clusterNode) TakeGuesses() map[netip.Prefix]int {
	n.directory.mu.Lock()
	defer n.directory.mu.Unlock()
	return n.directory.guesses.share()
}

func (n *clusterNode) ChargeGuesses(wrong map[netip.Prefix]int) {
	n.directory.mu.Lock()
	defer n.directory.mu.Unlock()
	for prefix, count := range wrong {
		n.directory.guesses.charge(n.now(), prefix, count)
	}
}

// held reports whether the room may admit anyone, which outside a cluster it always may.
func (r *Room) held() bool { return r.claim == nil || r.claim.Held() }

// summary runs under the directory's lock.
func (r *Room) summary() clusterlink.Room {
	return clusterlink.Room{Game: r.game, Version: r.version, AnyVersion: r.permanent && r.version == "", Info: r.info}
}

func (r *Room) describe() clusterlink.Room {
	r.server.directory.mu.Lock()
	defer r.server.directory.mu.Unlock()
	return r.summary()
}

// sees is [Room.visibleTo] for another node's room.
func (who *identity) sees(r *clusterlink.Room, filter map[string]string) bool {
	return (r.AnyVersion || r.Version == who.version) && r.Info.Properties.Matches(filter) && who.mayEnter(r.Info.Name)
}
