package serve

import (
	"context"
	"errors"
	"fmt"

	"github.com/tickrelay/tickrelay/cmd/tickrelay/internal/logging"
	"github.com/tickrelay/tickrelay/relay"
	"github.com/tickrelay/tickrelay/relay/auth"
)

const defaultAudience = "tickrelay"

type authFlags struct {
	TokenKey      []string `placeholder:"FILE" help:"Admit only clients with a JWT that this key verifies. Give up to 16, to rotate them."`
	TokenAudience string   `placeholder:"AUD" default:"tickrelay" help:"Audience that tokens must name."`
}

func (f *authFlags) configure(config *relay.Config) (err error) {
	if len(f.TokenKey) == 0 {
		if f.TokenAudience != defaultAudience {
			return errors.New("--token-audience needs --token-key, without which anyone may connect")
		}
		return nil
	}
	keys := make([]*auth.Key, len(f.TokenKey))
	for i, path := range f.TokenKey {
		if keys[i], err = auth.LoadKey(path); err != nil {
			return fmt.Errorf("--token-key: %w", err)
		}
	}
	if config.Hooks.OnConnect, err = auth.Hook(f.TokenAudience, keys...); err != nil {
		return fmt.Errorf("--token-key and --token-audience: %w", err)
	}
	return nil
}

func (f *authFlags) start(_ context.Context, _ *relay.Server, out *logging.Output) (func(), error) {
	if len(f.TokenKey) > 0 {
		out.Log.Info().Int("keys", len(f.TokenKey)).Str("audience", f.TokenAudience).Msg("clients must sign in")
	}
	return nil, nil
}
