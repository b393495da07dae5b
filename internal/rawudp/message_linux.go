package rawudp

import (
	"encoding/binary"
	"net/netip"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

// controlRoom fits packet info, with a time or a segment size.
const controlRoom = 72

// header is the kernel's struct mmsghdr.
type header struct {
	unix.Msghdr
	transferred uint32
}

// envelope is the memory that a header points to, apart from the payload.
type envelope struct {
	vector  unix.Iovec
	control [controlRoom]byte
	name    [unix.SizeofSockaddrInet6]byte
}

func newHeaders(n int) ([]header, []envelope) {
	headers, envelopes := make([]header, n), make([]envelope, n)
	for i := range headers {
		h, e := &headers[i], &envelopes[i]
		h.Name, h.Iov, h.Control = &e.name[0], &e.vector, &e.control[0]
		h.SetIovlen(1)
	}
	return headers, envelopes
}

// transfer calls recvmmsg or sendmmsg. They never block, so the scheduler need not be told.
func transfer(call uintptr, fd int, headers []header) (int, error) {
	for {
		n, _, errno := unix.RawSyscall6(call, uintptr(fd), uintptr(unsafe.Pointer(&headers[0])), uintptr(len(headers)), unix.MSG_DONTWAIT, 0, 0)
		if errno == 0 {
			return int(n), nil
		}
		if errno != unix.EINTR {
			return 0, errno
		}
	}
}

// remote gives a link-local address its interface index as the zone.
func (e *envelope) remote() netip.AddrPort {
	port := binary.BigEndian.Uint16(e.name[2:])
	if binary.NativeEndian.Uint16(e.name[:]) == unix.AF_INET {
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte(e.name[4:])), port)
	}
	addr := netip.AddrFrom16([16]byte(e.name[8:])).Unmap()
	if scope := binary.NativeEndian.Uint32(e.name[24:]); scope != 0 {
		addr = addr.WithZone(strconv.Itoa(int(scope)))
	}
	return netip.AddrPortFrom(addr, port)
}

// setRemote returns the name's length. A dual-stack socket takes IPv4 names as they are.
func (e *envelope) setRemote(to netip.AddrPort) uint32 {
	clear(e.name[:])
	binary.BigEndian.PutUint16(e.name[2:], to.Port())
	addr := to.Addr()
	if addr.Is4() {
		binary.NativeEndian.PutUint16(e.name[:], unix.AF_INET)
		*(*[4]byte)(e.name[4:]) = addr.As4()
		return unix.SizeofSockaddrInet4
	}
	binary.NativeEndian.PutUint16(e.name[:], unix.AF_INET6)
	*(*[16]byte)(e.name[8:]) = addr.As16()
	if zone := addr.Zone(); zone != "" {
		scope, _ := strconv.ParseUint(zone, 10, 32) // without a scope, the kernel refuses the message
		binary.NativeEndian.PutUint32(e.name[24:], uint32(scope))
	}
	return unix.SizeofSockaddrInet6
}

// ParseControl returns the local address and the time of arrival in a received datagram's control messages.
// What they lack is zero.
func ParseControl(control []byte) (local netip.Addr, unixNano int64) {
	for len(control) >= unix.SizeofCmsghdr {
		h, data, rest, err := unix.ParseOneSocketControlMessage(control)
		switch {
		case err != nil:
			return local, unixNano
		case h.Level == unix.SOL_SOCKET && h.Type == unix.SCM_TIMESTAMPNS && len(data) >= int(unsafe.Sizeof(unix.Timespec{})):
			unixNano = (*unix.Timespec)(unsafe.Pointer(&data[0])).Nano()
		case h.Level == unix.IPPROTO_IP && h.Type == unix.IP_PKTINFO && len(data) >= unix.SizeofInet4Pktinfo:
			local = netip.AddrFrom4([4]byte(data[4:]))
		case h.Level == unix.IPPROTO_IPV6 && h.Type == unix.IPV6_PKTINFO && len(data) >= unix.SizeofInet6Pktinfo:
			local = netip.AddrFrom16([16]byte(data)).Unmap()
		}
		control = rest
	}
	return local, unixNano
}

// AppendSource appends the control message that sends from local, if local is valid.
func AppendSource(control []byte, local netip.Addr) []byte {
	var info [unix.SizeofInet6Pktinfo]byte
	switch {
	case local.Is4():
		*(*[4]byte)(info[4:]) = local.As4()
		return appendControl(control, unix.IPPROTO_IP, unix.IP_PKTINFO, info[:unix.SizeofInet4Pktinfo])
	case local.Is6():
		*(*[16]byte)(info[:]) = local.As16()
		return appendControl(control, unix.IPPROTO_IPV6, unix.IPV6_PKTINFO, info[:])
	}
	return control
}

func appendSegmentSize(control []byte, size int) []byte {
	var data [2]byte
	binary.NativeEndian.PutUint16(data[:], uint16(size))
	return appendControl(control, unix.IPPROTO_UDP, unix.UDP_SEGMENT, data[:])
}

func appendControl(control []byte, level, kind int32, data []byte) []byte {
	h := unix.Cmsghdr{Level: level, Type: kind}
	h.SetLen(unix.CmsgLen(len(data)))
	var padding [8]byte
	control = append(control, (*[unix.SizeofCmsghdr]byte)(unsafe.Pointer(&h))[:]...)
	control = append(control, data...)
	return append(control, padding[:unix.CmsgSpace(len(data))-unix.CmsgLen(len(data))]...)
}
