package alarm

import (
	"errors"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Doorbell wakes a goroutine at a time, or when a descriptor has something to read. It is an epoll set
// within Go's poller, so no thread blocks for it. The descriptor itself cannot be there: each arrival would
// wake a thread, also during a pause.
type Doorbell struct {
	file             *os.File
	raw              syscall.RawConn
	epollFD, timerFD int
	watchedFD        int
	timing, watching bool
}

// NewDoorbell returns a doorbell that expects nothing yet.
func NewDoorbell(watchedFD int) (*Doorbell, error) {
	epollFD, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	err = unix.SetNonblock(epollFD, true) // or Go would not poll it
	d := &Doorbell{file: os.NewFile(uintptr(epollFD), "doorbell"), epollFD: epollFD, timerFD: -1, watchedFD: watchedFD}
	if err == nil {
		err = d.open()
	}
	if err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

func (d *Doorbell) open() (err error) {
	if d.timerFD, err = newTimerFD(); err != nil {
		return err
	}
	if d.raw, err = d.file.SyscallConn(); err != nil {
		return err
	}
	return errors.Join(d.control(unix.EPOLL_CTL_ADD, d.timerFD, unix.EPOLLIN), d.control(unix.EPOLL_CTL_ADD, d.watchedFD, 0))
}

func (d *Doorbell) control(op, fd int, events uint32) error {
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(d.epollFD, op, fd, &unix.EpollEvent{Events: events}))
}

// Expect makes it ring after the wait, which may be [Never], and before that for the descriptor if watch is
// set. Calls must not overlap each other or Close.
func (d *Doorbell) Expect(wait time.Duration, watch bool) {
	if d.timing || wait != Never {
		d.timing = wait != Never
		setTimerFD(d.timerFD, bounded(wait))
	}
	if watch == d.watching {
		return
	}
	d.watching = watch
	var events uint32
	if watch {
		events = unix.EPOLLIN
	}
	_ = d.control(unix.EPOLL_CTL_MOD, d.watchedFD, events) // it allocates nothing, and so cannot fail
}

// Answer calls visit now and at each ring, until that returns false. It rings for what is new, and not for
// what a visit has left unread.
func (d *Doorbell) Answer(visit func() (goOn bool)) error {
	return d.raw.Read(func(uintptr) bool { return !visit() })
}

// Close leaves the watched descriptor open.
func (d *Doorbell) Close() error {
	err := d.file.Close()
	if d.timerFD >= 0 {
		err = errors.Join(err, unix.Close(d.timerFD))
	}
	return err
}
