//go:build linux

package main

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/tickrelay/tickrelay/internal/netsim"
)

// startBadLink returns an address that leads one client to the relay, with the bots' loss and delay.
// The C client cannot make its own link worse.
func (g *game) startBadLink(ctx context.Context, relay netip.AddrPort) (string, error) {
	socket, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return "", err
	}
	_ = socket.SetReadBuffer(1 << 20) // a smaller one only loses more
	var running sync.WaitGroup
	g.atEnd(func() {
		socket.Close()
		running.Wait()
	})
	running.Go(func() {
		// Both directions are alike, so they share a pipe. The tag is where a datagram goes.
		pipe := netsim.NewPipe[netip.AddrPort](netsim.Conditions{Loss: linkLoss, Delay: linkDelay}, 1)
		began, buffer := time.Now(), make([]byte, 2048)
		var member netip.AddrPort
		for ctx.Err() == nil {
			var deadline time.Time
			if due, waiting := pipe.Next(); waiting {
				deadline = began.Add(due)
			}
			_ = socket.SetReadDeadline(deadline) // fails once closed, which is after ctx has ended
			if n, from, err := socket.ReadFromUDPAddrPort(buffer); err == nil && from == relay {
				pipe.Push(time.Since(began), member, buffer[:n])
			} else if err == nil {
				member = from
				pipe.Push(time.Since(began), relay, buffer[:n])
			}
			now := time.Since(began)
			for to, datagram, ok := pipe.Pop(now); ok; to, datagram, ok = pipe.Pop(now) {
				_, _ = socket.WriteToUDPAddrPort(datagram, to) // one more loss
			}
		}
	})
	return socket.LocalAddr().String(), nil
}
