//go:build !linux

package websock

import "net"

// poller exists only on Linux.
type poller struct{}

func (*poller) drainIfPausing() {}

func (*poller) close() {}

func (*Server) newPolledLink(net.Conn, *input, *output) link { return nil }
