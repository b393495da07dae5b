package main

import (
	"context"

	"github.com/rs/zerolog"

	"github.com/tickrelay/tickrelay/relay"
)

type wsFlags struct{}

func (*wsFlags) configure(*relay.Config) error { return nil }

func (*wsFlags) start(context.Context, *relay.Server, zerolog.Logger) (func(), error) {
	return nil, nil
}
