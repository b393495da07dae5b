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

func parseLocal(control []byte) netip.Addr {
	local, _ := rawudp.ParseControl(control)
	return local
}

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

// bindBeside returns another socket in the SO_REUSEPORT group of member.
func bindBeside(member int) (fd int, err error) {
	address, err := unix.Getsockname(member)
	if err != nil {
		return 0, os.NewSyscallError("getsockname", err)
	}
	family := unix.AF_INET
	if _, isIPv6 := address.(*unix.SockaddrInet6); isIPv6 {
		family = unix.AF_INET6
	}
	if fd, err = unix.Socket(family, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0); err != nil {
		return 0, os.NewSyscallError("socket", err)
	}
	if family == unix.AF_INET6 {
		err = unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY, 0)
	}
	err = errors.Join(err, unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEPORT, 1))
	if err == nil {
		err = unix.Bind(fd, address)
	}
	if err != nil {
		return 0, errors.Join(os.NewSyscallError("bind", err), unix.Close(fd))
	}
	return fd, nil
}
