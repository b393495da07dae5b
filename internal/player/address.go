package player

import (
	"encoding/base64"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"

	"github.com/tickrelay/tickrelay/internal/session"
)

const (
	scheme       = "tickrelay://"
	defaultPort  = "7777"
	maxAddresses = 64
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

// Address is one way to a relay.
type Address struct {
	HostPort string // for UDP, unless there is a URL
	URL      string // ws:// or wss://, without the key
	Pin      *[session.KeySize]byte
}

// Authenticated reports whether nobody on the path can pose as the relay.
func (a Address) Authenticated() bool { return a.Pin != nil || strings.HasPrefix(a.URL, "wss://") }

// ParseAddresses splits a list with commas. Each entry is as for [ParseAddress], or a WebSocket URL,
// which may have KEY@ before its host too.
func ParseAddresses(list string) ([]Address, error) {
	entries := strings.Split(list, ",")
	if len(entries) > maxAddresses {
		return nil, fmt.Errorf("%d addresses, but the limit is %d", len(entries), maxAddresses)
	}
	addresses := make([]Address, len(entries))
	for i, entry := range entries {
		var err error
		if entry = strings.TrimSpace(entry); strings.Contains(entry, "://") && !strings.HasPrefix(entry, scheme) {
			addresses[i], err = parseWebSocket(entry)
		} else {
			addresses[i].HostPort, addresses[i].Pin, err = ParseAddress(entry)
		}
		if err != nil {
			return nil, err
		}
	}
	return addresses, nil
}

func parseWebSocket(text string) (address Address, err error) {
	parsed, err := url.Parse(text)
	if err != nil || parsed.Scheme != "ws" && parsed.Scheme != "wss" || parsed.Hostname() == "" {
		return address, fmt.Errorf("address %.200q: want host:port, %sKEY@host:port, ws://host:port or wss://host/path", text, scheme)
	}
	if parsed.User != nil {
		key, err := ParseKey(parsed.User.String())
		if err != nil {
			return address, fmt.Errorf("address %q: %w", parsed.Redacted(), err)
		}
		address.Pin, parsed.User = &key, nil
	}
	address.URL = parsed.String()
	return address, nil
}
