package player

import (
	"encoding/base64"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/tickrelay/tickrelay/internal/session"
)

const (
	scheme      = "tickrelay://"
	defaultPort = "7777"
)

// FormatKey returns a key as it stands in an address.
func FormatKey(key [session.KeySize]byte) string { return base64.RawURLEncoding.EncodeToString(key[:]) }

// ParseKey is the inverse of [FormatKey].
func ParseKey(text string) (key [session.KeySize]byte, err error) {
	decoded, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || len(decoded) != session.KeySize {
		return key, fmt.Errorf("a key is 43 characters of URL-safe base64, not these %d", len(text))
	}
	return [session.KeySize]byte(decoded), nil
}

// FormatAddress returns the address that pins the key.
func FormatAddress(hostPort string, key [session.KeySize]byte) string {
	return scheme + FormatKey(key) + "@" + hostPort
}

// ParseAddress splits host, host:port or tickrelay://KEY@host:port. pin is nil without a key.
func ParseAddress(address string) (hostPort string, pin *[session.KeySize]byte, err error) {
	hostPort = strings.TrimSuffix(strings.TrimPrefix(strings.TrimSpace(address), scheme), "/")
	if text, rest, pinned := strings.Cut(hostPort, "@"); pinned {
		key, err := ParseKey(text)
		if err != nil {
			return "", nil, fmt.Errorf("address %q: %w", address, err)
		}
		hostPort, pin = rest, &key
	}
	host, port, err := net.SplitHostPort(hostPort)
	if err != nil {
		host, port = strings.Trim(hostPort, "[]"), defaultPort
	}
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil || number == 0 || hostPort == "" || strings.ContainsAny(host, "/ ") {
		return "", nil, fmt.Errorf("address %q: want host:port or %sKEY@host:port", address, scheme)
	}
	if host == "" {
		host = "127.0.0.1"
	}
	return net.JoinHostPort(host, port), pin, nil
}
