package main

import (
	"context"

	"github.com/rs/zerolog"

	"github.com/tickrelay/tickrelay/relay"
)

type clusterFlags struct{}

func (*clusterFlags) configure(*relay.Config) error { return nil }

func (*clusterFlags) start(context.Context, *relay.Server, zerolog.Logger) (func(), error) {
	return nil, nil
}
