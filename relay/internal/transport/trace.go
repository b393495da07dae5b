package transport

import (
	"net/netip"

	"github.com/rs/zerolog"
)

// Trace logs one datagram, whatever the logger's level. dropped is the cause, or "" if it was not dropped.
func Trace(log *zerolog.Logger, direction string, remote netip.AddrPort, datagram []byte, dropped string) {
	event := log.Log().Str("level", "trace").Str("direction", direction).Str("address", remote.String()).Int("bytes", len(datagram))
	if len(datagram) > 0 {
		event = event.Hex("flags", datagram[:1])
	}
	if dropped != "" {
		event = event.Str("dropped", dropped)
	}
	event.Msg("packet")
}
