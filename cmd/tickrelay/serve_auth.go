package main

import (
	"context"

	"github.com/rs/zerolog"

	"github.com/tickrelay/tickrelay/relay"
)

type authFlags struct{}

func (*authFlags) configure(*relay.Config) error { return nil }

func (*authFlags) start(context.Context, *relay.Server, zerolog.Logger) (func(), error) {
	return nil, nil
}
