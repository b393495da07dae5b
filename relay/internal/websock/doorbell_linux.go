package websock

import (
	"errors"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// doorbell lets a goroutine wait for an epoll set in Go's poller, so that no thread blocks in a system call.
// The set itself cannot be there: each arrival would wake a thread, also during a pause. So a second set,
// which holds only the first, is there instead, and can be muted.
type doorbell struct {
	watched int
	file    *os.File
	raw     syscall.RawConn
	muted   bool
}

func newDoorbell(watched int) (*doorbell, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, err
	}
	err = errors.Join(
		unix.SetNonblock(fd, true), // which has os.NewFile add it to Go's poller
		unix.EpollCtl(fd, unix.EPOLL_CTL_ADD, watched, &unix.EpollEvent{Events: unix.EPOLLIN}),
	)
	d := &doorbell{watched: watched, file: os.NewFile(uintptr(fd), "epoll")}
	if err == nil {
		err = d.file.SetReadDeadline(time.Time{}) // fails unless Go's poller has it
	}
	if err == nil {
		d.raw, err = d.file.SyscallConn()
	}
	if err != nil {
		return nil, errors.Join(err, d.file.Close())
	}
	return d, nil
}

// answer calls done at once, and again at each ring, until that reports true. It reports false once closed.
func (d *doorbell) answer(done func(fd uintptr) bool) bool {
	d.setMuted(false)
	return d.raw.Read(done) == nil
}

func (d *doorbell) setMuted(muted bool) {
	if muted == d.muted {
		return
	}
	d.muted = muted
	var event unix.EpollEvent
	if !muted {
		event.Events = unix.EPOLLIN
	}
	// Changing an entry allocates nothing, so this fails only once the doorbell is closed.
	_ = d.raw.Control(func(fd uintptr) { _ = unix.EpollCtl(int(fd), unix.EPOLL_CTL_MOD, d.watched, &event) })
}

func (d *doorbell) close() { _ = d.file.Close() }
