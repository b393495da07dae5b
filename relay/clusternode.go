package relay

import (
	"time"

	"github.com/tickrelay/tickrelay/relay/internal/clusterlink"
	"github.com/tickrelay/tickrelay/relay/internal/directory"
	"github.com/tickrelay/tickrelay/relay/internal/engine"
)

// clusterNode is the relay as a cluster's directory sees it.
type clusterNode struct {
	*directory.Clustered
	pipeline *pipeline
}

func (s *Server) joinCluster(cluster clusterlink.Mover) (clusterlink.Relay, error) {
	if s.served.Load() {
		return nil, engine.ErrLateForCluster
	}
	clustered, err := s.engine.JoinCluster(cluster)
	if err != nil {
		return nil, err
	}
	s.node.mover = cluster
	s.node.round = make(chan struct{}, 1)
	s.node.paused = map[*engine.Room]time.Time{}
	return clusterNode{clustered, &s.pipeline}, nil
}

func (n clusterNode) Load(typical int) clusterlink.Load {
	load := n.Clustered.Load(typical)
	load.MaxSessions = n.pipeline.config.MaxSessions
	load.Full = load.Full || n.pipeline.gate.Count() >= load.MaxSessions
	load.Overloaded = n.pipeline.engine.Overload().Active()
	return load
}

func (n clusterNode) Spare() clusterlink.Space {
	p := n.pipeline
	return clusterlink.Space{
		Rooms:    p.config.MaxRooms - p.engine.Directory().Count(),
		Sessions: p.config.MaxSessions - p.gate.Count(),
		Bytes:    p.buffered.Limit() - p.buffered.Used(),
	}
}

func (n clusterNode) Inspect(snapshot []byte) (clusterlink.Room, error) {
	room, _, err := engine.Inspect(snapshot)
	return room, err
}

func (n clusterNode) Restore(snapshot []byte, age time.Duration, claim func(describe func() clusterlink.Room) clusterlink.Claim) error {
	_, err := n.pipeline.engine.Restore(snapshot, age, claim)
	return err
}
