package serve

import (
	"context"

	"github.com/tickrelay/tickrelay/cmd/tickrelay/internal/logging"
	"github.com/tickrelay/tickrelay/relay"
)

// part is an optional part of serve, with flags of its own. It does nothing unless they ask for it.
type part interface {
	// configure checks the part's flags, and changes the relay's settings before it is bound.
	configure(config *relay.Config) error
	// start runs when the relay is bound, and before it serves. stop runs after the relay has stopped, and may be nil.
	start(ctx context.Context, server *relay.Server, out *logging.Output) (stop func(), err error)
}
