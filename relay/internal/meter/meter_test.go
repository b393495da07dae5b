package meter

import (
	"sync"
	"testing"
)

func TestReservationsNeverPassTheLimit(t *testing.T) {
	m := New(1000)
	var reserving sync.WaitGroup
	for range 8 {
		reserving.Go(func() {
			for range 100 {
				m.Reserve(7)
			}
		})
	}
	reserving.Wait()
	if m.Used() != 994 || m.Full() {
		t.Fatalf("%d bytes are used, want 994", m.Used())
	}
	if !m.Reserve(6) || !m.Full() {
		t.Fatal("the last bytes did not fill the meter")
	}
}

func TestAChargeMayPassTheLimit(t *testing.T) {
	m := New(1000)
	m.Charge(1500)
	if m.Reserve(1) || m.Account().Load() != 1500 {
		t.Fatalf("%d bytes are used, want 1500", m.Used())
	}
	m.Release(600)
	if !m.Reserve(100) {
		t.Fatal("released bytes cannot be reserved again")
	}
}
