// Package auth signs clients in to a relay by JSON Web Token.
//
// A game's own backend signs a token for each player. Its claims are "sub", the user's ID; "aud" and
// "exp", which are required too; and "rooms", the names of the only rooms that the player may enter.
package auth

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay"
)

const (
	maxToken = 8 << 10
	maxUser  = 256 // as the relay has it
	maxKeys  = 16  // a forged token is checked against each
)

// Claims are what a token says.
type Claims struct {
	User     string
	Audience string
	Expires  time.Time // a session that has begun outlives it
	Rooms    []string  // as in [relay.ConnectRequest]: nil allows every room, and a final * any ending
}

type payload struct {
	jwt.RegisteredClaims
	Rooms []string `json:"rooms,omitzero"`
}

// Sign returns a token. The key must be a private key or a secret.
func (k *Key) Sign(claims Claims) (string, error) {
	switch {
	case k.signs == nil:
		return "", errors.New("a public key cannot sign: use the private one")
	case claims.User == "" || len(claims.User) > maxUser:
		return "", fmt.Errorf("a user's ID has 1 to %d bytes", maxUser)
	case claims.Audience == "" || claims.Expires.IsZero():
		return "", errors.New("a token needs an audience and an expiry")
	}
	registered := jwt.RegisteredClaims{Subject: claims.User, Audience: jwt.ClaimStrings{claims.Audience}, ExpiresAt: jwt.NewNumericDate(claims.Expires)}
	token, err := jwt.NewWithClaims(k.method, payload{registered, claims.Rooms}).SignedString(k.signs)
	if len(token) > maxToken {
		return "", fmt.Errorf("a token has at most %d bytes, and these claims take %d", maxToken, len(token))
	}
	return token, err
}

// Hook returns an OnConnect for [relay.Hooks]. It admits a client whose token is for the audience and
// signed with one of the keys, of which there may be 16. It refuses others with [codec.Unauthorized].
func Hook(audience string, keys ...*Key) (func(context.Context, *relay.ConnectRequest) error, error) {
	if audience == "" {
		return nil, errors.New("sign-in needs an audience")
	}
	if len(keys) == 0 || len(keys) > maxKeys || slices.ContainsFunc(keys, func(k *Key) bool { return k == nil || k.method == nil }) {
		return nil, fmt.Errorf("sign-in needs 1 to %d keys", maxKeys)
	}
	// A token chooses only among the keys of its algorithm, so a public key is never taken for a secret.
	byAlgorithm := map[string][]jwt.VerificationKey{}
	for _, key := range keys {
		byAlgorithm[key.method.Alg()] = append(byAlgorithm[key.method.Alg()], key.verifies)
	}
	keysFor := func(token *jwt.Token) (any, error) {
		return jwt.VerificationKeySet{Keys: byAlgorithm[token.Method.Alg()]}, nil
	}
	parser := jwt.NewParser(jwt.WithValidMethods([]string{string(EdDSA), string(HS256)}), jwt.WithAudience(audience), jwt.WithExpirationRequired())
	return func(_ context.Context, request *relay.ConnectRequest) error {
		if request.Token == "" {
			return codec.Unauthorized.With("this relay needs a token")
		}
		if len(request.Token) > maxToken {
			return codec.Unauthorized.With("a token has at most %d bytes", maxToken)
		}
		var claims payload
		if _, err := parser.ParseWithClaims(request.Token, &claims, keysFor); err != nil {
			return codec.Unauthorized.With("the token %s", faultOf(err))
		}
		if claims.Subject == "" {
			return codec.Unauthorized.With("the token names no user in sub")
		}
		request.User, request.Rooms = claims.Subject, claims.Rooms
		return nil
	}, nil
}

// faultOf uses fixed words, because refusals are logged and the library's errors quote from the token.
func faultOf(err error) string {
	switch {
	case errors.Is(err, jwt.ErrTokenMalformed):
		return "is malformed"
	case errors.Is(err, jwt.ErrTokenExpired):
		return "has expired"
	case errors.Is(err, jwt.ErrTokenNotValidYet):
		return "is not valid yet"
	case errors.Is(err, jwt.ErrTokenInvalidAudience):
		return "is for another audience"
	case errors.Is(err, jwt.ErrTokenRequiredClaimMissing):
		return "lacks exp or aud"
	}
	return "is not signed with a key of this relay"
}
