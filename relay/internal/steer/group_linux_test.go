package steer

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tickrelay/tickrelay/internal/session"
)

const (
	roomy           = 4096 // more sessions than any test assigns
	arrivalMillis   = 10_000
	largestDatagram = 2048
)

var ipv4Loopback = netip.MustParseAddr("127.0.0.1")

// group is a side socket and its lanes on loopback, with a client that sends to them.
type group struct {
	t       *testing.T
	sockets []unix.PollFd
	client  *net.UDPConn
}

func newGroup(t *testing.T, host netip.Addr, lanes int) *group {
	t.Helper()
	g := &group{t: t}
	// The first socket binds before it shares, or the kernel might pick the port of another group.
	port := g.bind(host, 0)
	for range socketsPerLane * lanes {
		g.bind(host, port)
	}
	client, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(host, uint16(port))))
	g.must(err)
	t.Cleanup(func() { client.Close() })
	g.client = client
	return g
}

func (g *group) must(err error) {
	g.t.Helper()
	if err != nil {
		g.t.Fatal(err)
	}
}

func (g *group) bind(host netip.Addr, port int) (boundPort int) {
	family := unix.AF_INET6
	var address unix.Sockaddr = &unix.SockaddrInet6{Addr: host.As16(), Port: port}
	if host.Is4() {
		family = unix.AF_INET
		address = &unix.SockaddrInet4{Addr: host.As4(), Port: port}
	}
	fd, err := unix.Socket(family, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	g.must(err)
	g.t.Cleanup(func() { unix.Close(fd) })
	g.sockets = append(g.sockets, unix.PollFd{Fd: int32(fd), Events: unix.POLLIN})
	if port != 0 {
		g.must(unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEPORT, 1))
	}
	g.must(unix.Bind(fd, address))
	g.must(unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEPORT, 1))
	bound, err := unix.Getsockname(fd)
	g.must(err)
	if v4, ok := bound.(*unix.SockaddrInet4); ok {
		return v4.Port
	}
	return bound.(*unix.SockaddrInet6).Port
}

func (g *group) sideFD() int { return int(g.sockets[sideSocket].Fd) }
func (g *group) lanes() int  { return len(g.sockets) / socketsPerLane }

func laneOf(socket int) int { return (socket+1)/socketsPerLane - 1 }

func (g *group) attach(options Options) *Table {
	g.t.Helper()
	table, err := Attach(g.sideFD(), g.lanes(), options)
	g.must(err)
	g.t.Cleanup(func() { g.must(table.Close()) })
	return table
}

func (g *group) attachExact(maxSessions int) *Table {
	g.t.Helper()
	needEBPF(g.t)
	table := g.attach(Options{MaxSessions: maxSessions})
	if !table.Exact() {
		_, err := attachExact(g.sideFD(), maxSessions)
		g.t.Fatalf("the table is not exact: %v", err)
	}
	return table
}

// needEBPF judges by a map alone, so that a program which the verifier refuses fails the test.
func needEBPF(t *testing.T) {
	t.Helper()
	if !hasCapability(unix.CAP_BPF) && !hasCapability(unix.CAP_SYS_ADMIN) {
		t.Skip(errNoCapability)
	}
	routes, err := newRouteMap(1)
	if errors.Is(err, unix.EPERM) || errors.Is(err, unix.ENOSYS) {
		t.Skipf("the kernel or a sandbox refuses eBPF: %v", err)
	}
	if err != nil {
		t.Fatal(err)
	}
	unix.Close(routes.fd)
}

// deliver sends datagram, and returns the number of the socket at which it arrived whole.
func (g *group) deliver(datagram []byte) int {
	g.t.Helper()
	_, err := g.client.Write(datagram)
	g.must(err)
	_, err = unix.Poll(g.sockets, arrivalMillis)
	for errors.Is(err, unix.EINTR) {
		_, err = unix.Poll(g.sockets, arrivalMillis)
	}
	g.must(err)
	for number, socket := range g.sockets {
		if socket.Revents == 0 {
			continue
		}
		got := make([]byte, largestDatagram)
		size, err := unix.Read(int(socket.Fd), got)
		g.must(err)
		if !bytes.Equal(got[:size], datagram) {
			g.t.Fatalf("sent %x, and %x arrived", datagram, got[:size])
		}
		return number
	}
	g.t.Fatalf("%x arrived nowhere", datagram)
	return 0
}

func (g *group) wantLane(id uint64, want int) {
	g.t.Helper()
	if got := laneOf(g.deliver(packetOf(id))); got != want {
		g.t.Fatalf("ID %#x went to lane %d, want %d", id, got, want)
	}
}

// packetOf returns the shortest packet of a session.
func packetOf(id uint64) []byte {
	datagram := make([]byte, session.MinClientPacket)
	binary.LittleEndian.PutUint64(datagram[idOffset:], id)
	return datagram
}

func forEachGroup(t *testing.T, test func(*testing.T, *group)) {
	for _, host := range []netip.Addr{ipv4Loopback, netip.IPv6Loopback()} {
		for _, lanes := range []int{1, 4, 8, 16} {
			t.Run(fmt.Sprintf("%d on %v", lanes, host), func(t *testing.T) {
				probe, err := net.ListenUDP("udp", &net.UDPAddr{IP: host.AsSlice()})
				if err != nil && host.Is6() {
					t.Skipf("no IPv6 on loopback: %v", err)
				}
				probe.Close()
				test(t, newGroup(t, host, lanes))
			})
		}
	}
}
