package relay

import (
	"github.com/tickrelay/tickrelay/relay/internal/clusterlink"
	"github.com/tickrelay/tickrelay/relay/internal/directory"
	"github.com/tickrelay/tickrelay/relay/internal/engine"
)

// clusterNode is the relay as a cluster's directory sees it.
type clusterNode struct {
	*directory.Clustered
	pipeline *pipeline
}

func (s *Server) joinCluster(cluster clusterlink.Directory) (clusterlink.Relay, error) {
	if s.served.Load() {
		return nil, engine.ErrLateForCluster
	}
	clustered, err := s.engine.JoinCluster(cluster)
	if err != nil {
		return nil, err
	}
	return clusterNode{clustered, &s.pipeline}, nil
}

func (n clusterNode) Load(typical int) clusterlink.Load {
	load := n.Clustered.Load(typical)
	load.MaxSessions = n.pipeline.config.MaxSessions
	load.Full = load.Full || n.pipeline.gate.Count() >= load.MaxSessions
	load.Overloaded = n.pipeline.engine.Overload().Active()
	return load
}
