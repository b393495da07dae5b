package transport

import (
	"errors"
	"net"
	"net/netip"
	"os"

	"github.com/rs/zerolog"
	"golang.org/x/sys/unix"

	"github.com/tickrelay/tickrelay/internal/rawudp"
)

// sideBits, in a datagram's first byte, mark a handshake or a client that has lost contact.
const sideBits = 0x88

func parseLocal(control []byte) netip.Addr { return rawudp.ParseLocal(control) }

func appendSource(control []byte, local netip.Addr) []byte {
	return rawudp.AppendSource(control, local)
}

func withDescriptor(conn *net.UDPConn, use func(fd int) error) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var useErr error
	err = raw.Control(func(fd uintptr) { useErr = use(int(fd)) })
	return errors.Join(err, useErr)
}

func portableDrops(conn *net.UDPConn) (drops uint64) {
	_ = withDescriptor(conn, func(fd int) error { // fails only once closed
		drops = rawudp.Drops(fd)
		return nil
	})
	return drops
}

func configurePortable(conn *net.UDPConn, o Options) error {
	return withDescriptor(conn, func(fd int) error {
		sizeBuffer(fd, unix.SO_RCVBUF, "net.core.rmem_max", o.BufferBytes, o.Log)
		sizeBuffer(fd, unix.SO_SNDBUF, "net.core.wmem_max", o.BufferBytes, o.Log)
		// A forged source address must not turn a reply into a broadcast.
		err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_BROADCAST, 0)
		switch boundAddr(conn).Addr() {
		case netip.IPv4Unspecified():
			err = errors.Join(err, unix.SetsockoptInt(fd, unix.IPPROTO_IP, unix.IP_PKTINFO, 1))
		case netip.IPv6Unspecified():
			err = errors.Join(err, unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_RECVPKTINFO, 1))
		}
		return os.NewSyscallError("setsockopt", err)
	})
}

// sizeBuffer reads the size back, since the kernel clamps it silently, and then doubles it.
func sizeBuffer(fd, option int, sysctl string, size int, log zerolog.Logger) {
	setErr := unix.SetsockoptInt(fd, unix.SOL_SOCKET, option, size)
	doubled, getErr := unix.GetsockoptInt(fd, unix.SOL_SOCKET, option)
	if doubled/2 < size {
		log.Warn().Err(errors.Join(setErr, getErr)).Int("asked", size).Int("got", doubled/2).
			Msgf("socket buffer is smaller than asked, so bursts may be dropped: raise it with sysctl -w %s=%d", sysctl, size)
	}
}

// steer splits the port's traffic between its sockets, which are numbered in the
// order of binding. An empty datagram fails the load, and so goes to the side.
func steer(sideFD int) error {
	const side, game = 0, 1
	program := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_B | unix.BPF_ABS, K: 0},
		{Code: unix.BPF_JMP | unix.BPF_JSET | unix.BPF_K, K: sideBits, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: side},
		{Code: unix.BPF_RET | unix.BPF_K, K: game},
	}
	return unix.SetsockoptSockFprog(sideFD, unix.SOL_SOCKET, unix.SO_ATTACH_REUSEPORT_CBPF,
		&unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]})
}
