package alarm

import (
	"errors"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// timer is never read: setting it clears the last expiry, and the clock says whether it has expired.
type timer struct {
	fd      int
	file    *os.File
	raw     syscall.RawConn
	hasRung func(fd uintptr) bool
}

func (t *timer) open(hasRung func() bool) (err error) {
	if t.fd, err = newTimerFD(); err != nil {
		return err
	}
	t.file = os.NewFile(uintptr(t.fd), "timerfd")
	t.hasRung = func(uintptr) bool { return hasRung() }
	if t.raw, err = t.file.SyscallConn(); err != nil {
		return errors.Join(err, t.file.Close())
	}
	return nil
}

func (t *timer) set(wait time.Duration) { setTimerFD(t.fd, wait) }

func (t *timer) wait() bool { return t.raw.Read(t.hasRung) == nil }

func (t *timer) close() { _ = t.file.Close() } // nothing was written

func newTimerFD() (int, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	return fd, os.NewSyscallError("timerfd_create", err)
}

func setTimerFD(fd int, wait time.Duration) {
	spec := unix.ItimerSpec{Value: unix.NsecToTimespec(int64(wait))}
	_ = unix.TimerfdSettime(fd, 0, &spec, nil) // it fails only for a bad descriptor or time
}
