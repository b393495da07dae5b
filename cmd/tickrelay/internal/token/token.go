// Package token is `tickrelay token`, which signs a token.
package token

import (
	"errors"
	"fmt"
	"time"

	"github.com/tickrelay/tickrelay/cmd/tickrelay/internal/usage"
	"github.com/tickrelay/tickrelay/relay/auth"
)

// Command holds the flags and arguments.
type Command struct {
	Key      string        `required:"" placeholder:"FILE" help:"Private key or secret, as keygen makes them."`
	User     string        `required:"" placeholder:"ID" help:"The user's ID."`
	Room     []string      `sep:"none" placeholder:"NAME" help:"Allow only this room; a final * matches any ending. May be repeated."`
	Audience string        `default:"tickrelay" help:"The relay's --token-audience."`
	TTL      time.Duration `default:"1h" help:"How long the token is valid."`
}

// Run prints the token.
func (c *Command) Run() error {
	if c.TTL < time.Second {
		return usage.Fault(errors.New("--ttl must be at least 1s"))
	}
	key, err := auth.LoadKey(c.Key)
	if err != nil {
		return usage.Fault(fmt.Errorf("--key: %w", err))
	}
	token, err := key.Sign(auth.Claims{User: c.User, Audience: c.Audience, Expires: time.Now().Add(c.TTL), Rooms: c.Room})
	if err != nil {
		return usage.Fault(err)
	}
	_, err = fmt.Println(token)
	return err
}
