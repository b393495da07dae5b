package rawudp

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// ReadStream reads from a TCP socket. It never blocks.
func ReadStream(fd int, b []byte) (int, error) {
	return transferStream(unix.SYS_RECVFROM, fd, b, unix.MSG_DONTWAIT)
}

// WriteStream writes what a TCP socket takes. It never blocks, and raises no SIGPIPE.
func WriteStream(fd int, b []byte) (int, error) {
	return transferStream(unix.SYS_SENDTO, fd, b, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL)
}

func transferStream(call uintptr, fd int, b []byte, flags uintptr) (int, error) {
	n, _, errno := unix.RawSyscall6(call, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(b))), uintptr(len(b)), flags, 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

// Ready fills events with what an epoll set has to report, and returns how many. It never blocks.
func Ready(epoll int, events []unix.EpollEvent) (int, error) {
	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(epoll), uintptr(unsafe.Pointer(unsafe.SliceData(events))), uintptr(len(events)), 0, 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}
