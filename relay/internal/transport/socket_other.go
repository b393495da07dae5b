//go:build !linux

package transport

import (
	"net"
	"net/netip"
)

// minBufferBytes is where asking for ever smaller buffers stops.
const minBufferBytes = 64 << 10

func listenNative(conn *net.UDPConn, o Options) (Listener, error) { return listenPortable(conn, o) }

// configurePortable halves the buffers until they fit: macOS refuses a size where Linux clamps it.
func configurePortable(conn *net.UDPConn, o Options) error {
	for _, set := range []func(int) error{conn.SetReadBuffer, conn.SetWriteBuffer} {
		size := o.BufferBytes
		for set(size) != nil && size > minBufferBytes {
			size /= 2
		}
		if size < o.BufferBytes {
			o.Log.Warn().Int("asked", o.BufferBytes).Int("got", size).Msg("socket buffer is smaller than asked; bursts may be dropped")
		}
	}
	return nil
}

func portableDrops(*net.UDPConn) uint64                { return 0 }
func parseLocal([]byte) netip.Addr                     { return netip.Addr{} }
func appendSource(control []byte, _ netip.Addr) []byte { return control }
