package rawudp

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// Send writes one datagram to a connected socket. It never blocks.
func Send(fd int, datagram []byte) (int, error) {
	n, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(datagram))), uintptr(len(datagram)), unix.MSG_DONTWAIT, 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}
