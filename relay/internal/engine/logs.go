package engine

import (
	"context"
	"errors"
	"net/netip"
	"runtime/debug"

	"github.com/rs/zerolog"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/session"
)

var errHookPanicked = &codec.Error{Reason: codec.InternalError, Detail: "the relay failed while handling this"}

// logs tells the operator what a client is not told.
type logs struct {
	all       zerolog.Logger
	ofClients zerolog.Logger // rate limited, for what a client can cause at will
}

// guard runs a hook, and turns its panic into a line of log and errHookPanicked.
func (l *logs) guard(hook string, call func() error) (err error) {
	defer func() {
		cause := recover()
		if cause == nil {
			return
		}
		if failure, ok := cause.(error); ok {
			cause = failure.Error()
		}
		l.all.Error().Str("hook", hook).Interface("panic", cause).Bytes("stack", debug.Stack()).Msg("hook panicked")
		err = errHookPanicked
	}()
	return call()
}

// refusalOf returns what a client is told of an error. Only typed reasons reach it: other text may hold secrets.
func (l *logs) refusalOf(err error) *codec.Error {
	var refusal *codec.Error
	var reason codec.Reason
	switch {
	case errors.As(err, &refusal) && refusal.Reason != "":
		return session.Clip(refusal)
	case errors.As(err, &reason) && reason != "":
		return session.Clip(&codec.Error{Reason: reason})
	case errors.Is(err, context.DeadlineExceeded):
		return codec.TryAgain.With("the relay took too long to decide")
	case !errors.Is(err, context.Canceled):
		l.ofClients.Warn().Err(err).Msg("hook refused a client")
	}
	return &codec.Error{Reason: codec.Refused}
}

func (l *logs) sessionClosed(address netip.AddrPort, name string, reason *codec.Error) {
	var event *zerolog.Event
	switch reason.Reason {
	case codec.Left, codec.Shutdown, codec.Redirected, codec.Moved:
		event = l.all.Debug()
	default:
		event = l.ofClients.Info()
	}
	event.Stringer("address", address).Str("name", name).Str("reason", string(reason.Reason)).Str("detail", reason.Detail).Msg("session closed")
}
