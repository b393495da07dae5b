package transport

import (
	"errors"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// pauseTimer sleeps on a timerfd in Go's poller. Unlike time.Sleep it is not
// rounded up to a millisecond, and unlike that or nanosleep it does not wake
// the runtime's monitor thread, which doubles the cost of a pause.
type pauseTimer struct {
	file  *os.File
	raw   syscall.RawConn
	step  func(fd uintptr) (done bool) // arm, bound once so that sleep does not allocate
	spec  unix.ItimerSpec
	armed bool
	err   error
}

func newPauseTimer() (*pauseTimer, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("timerfd_create", err)
	}
	t := &pauseTimer{file: os.NewFile(uintptr(fd), "timerfd")}
	t.step = t.arm
	if t.raw, err = t.file.SyscallConn(); err != nil {
		return nil, errors.Join(err, t.file.Close())
	}
	return t, nil
}

// sleep needs a positive span: zero would disarm the timer.
func (t *pauseTimer) sleep(span time.Duration) error {
	t.spec.Value, t.armed = unix.NsecToTimespec(int64(span)), false
	return errors.Join(t.raw.Read(t.step), t.err)
}

// arm runs before the wait and after it. Arming clears the last expiry, so nothing is read.
func (t *pauseTimer) arm(fd uintptr) (done bool) {
	if t.armed {
		return true
	}
	t.armed, t.err = true, os.NewSyscallError("timerfd_settime", unix.TimerfdSettime(int(fd), 0, &t.spec, nil))
	return t.err != nil
}
