//go:build !linux

package alarm

import "time"

type timer struct {
	timer   *time.Timer
	closed  chan struct{}
	hasRung func() bool
}

func (t *timer) open(hasRung func() bool) error {
	*t = timer{timer: time.NewTimer(Never), closed: make(chan struct{}), hasRung: hasRung}
	return nil
}

func (t *timer) set(wait time.Duration) { t.timer.Reset(wait) }

func (t *timer) wait() bool {
	for !t.hasRung() {
		select {
		case <-t.timer.C:
		case <-t.closed:
			return false
		}
	}
	select {
	case <-t.closed:
		return false
	default:
		return true
	}
}

func (t *timer) close() {
	t.timer.Stop()
	close(t.closed)
}
