package transport

import (
	"errors"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// doorbell wakes a goroutine at a time, or when a socket has a datagram. It is an epoll set within Go's
// poller, so that no thread blocks for it, and so that the socket can be left out for a while.
type doorbell struct {
	file             *os.File
	raw              syscall.RawConn
	epollFD, timerFD int
	socketFD         int
	watching         bool
}

func newDoorbell(socketFD int) (*doorbell, error) {
	epollFD, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	err = unix.SetNonblock(epollFD, true) // or Go would not poll it
	d := &doorbell{file: os.NewFile(uintptr(epollFD), "doorbell"), epollFD: epollFD, timerFD: -1, socketFD: socketFD}
	if err == nil {
		err = d.open()
	}
	if err != nil {
		return nil, errors.Join(err, d.close())
	}
	return d, nil
}

func (d *doorbell) open() (err error) {
	if d.timerFD, err = unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC); err != nil {
		return os.NewSyscallError("timerfd_create", err)
	}
	if d.raw, err = d.file.SyscallConn(); err != nil {
		return err
	}
	return errors.Join(d.control(unix.EPOLL_CTL_ADD, d.timerFD, unix.EPOLLIN), d.control(unix.EPOLL_CTL_ADD, d.socketFD, 0))
}

func (d *doorbell) control(op, fd int, events uint32) error {
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(d.epollFD, op, fd, &unix.EpollEvent{Events: events}))
}

// expect makes it ring after the pause, and before that for a datagram if watch is set. Calls must not overlap.
func (d *doorbell) expect(pause time.Duration, watch bool) {
	pause = max(pause, 1) // 0 would disarm the timer
	spec := unix.ItimerSpec{Value: unix.NsecToTimespec(int64(pause))}
	_ = unix.TimerfdSettime(d.timerFD, 0, &spec, nil) // it fails only for a bad descriptor or time
	d.watch(watch)
}

func (d *doorbell) watch(on bool) {
	if on == d.watching {
		return
	}
	d.watching = on
	var events uint32
	if on {
		events = unix.EPOLLIN
	}
	_ = d.control(unix.EPOLL_CTL_MOD, d.socketFD, events) // it allocates nothing, and so cannot fail
}

// answer calls visit now and at each ring, until that returns false.
func (d *doorbell) answer(visit func() (goOn bool)) error {
	return d.raw.Read(func(uintptr) bool { return !visit() })
}

func (d *doorbell) close() error {
	err := d.file.Close()
	if d.timerFD >= 0 {
		err = errors.Join(err, unix.Close(d.timerFD))
	}
	return err
}
