package alarm

import (
	"testing"
	"time"
)

func newAlarm(t *testing.T) *Alarm {
	a, err := New()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(a.Close)
	return a
}

func TestItNeverRingsEarly(t *testing.T) {
	a := newAlarm(t)
	for _, wait := range []time.Duration{-1, 0, time.Microsecond, 3 * time.Millisecond, 0, time.Millisecond} {
		began := time.Now()
		a.Set(wait)
		if !a.Wait() || time.Since(began) < wait {
			t.Errorf("set for %v, it rang after %v", wait, time.Since(began))
		}
	}
}

func TestAnotherGoroutineBringsItForward(t *testing.T) {
	a := newAlarm(t)
	for range 200 {
		a.Set(Never)
		go a.Set(0)
		if !a.Wait() {
			t.Fatal("an open alarm says that it is closed")
		}
	}
}

func TestCloseEndsTheWait(t *testing.T) {
	a := newAlarm(t)
	go a.Close()
	if a.Wait() {
		t.Error("an alarm that was not set rang")
	}
	a.Set(0)
	if a.Wait() {
		t.Error("a closed alarm rang")
	}
}
