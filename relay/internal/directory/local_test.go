package directory

import (
	"crypto/rand"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tickrelay/tickrelay/codec"
)

type anyRoom struct{}

func (anyRoom) Open()                                          {}
func (anyRoom) SeatOfTicket(TicketHash, string) codec.MemberID { return 0 }
func (anyRoom) SeatOfUser(string) codec.MemberID               { return 0 }

func localWithRoom(t *testing.T, capacity int) (*Local, *Entry) {
	no := func() bool { return false }
	d := NewLocal(Config{MaxRooms: 10, Clock: func() time.Duration { return time.Second }, Random: rand.Reader, Draining: no, Overloaded: no})
	e, err := d.Open(t.Context(), d.NewEntry(Spec{Name: "x", Options: codec.RoomOptions{Capacity: capacity}}, anyRoom{}), nil)
	if err != nil {
		t.Fatal(err)
	}
	return d, e
}

func joiner() *Applicant {
	return &Applicant{Request: &codec.Control{Op: codec.OpJoin, How: codec.JoinExisting, Room: "x"}}
}

func TestARoomChangesItsEntryWhileASearchHoldsTheLock(t *testing.T) {
	d, e := localWithRoom(t, 2)
	if _, err := d.Reserve(t.Context(), joiner()); err != nil {
		t.Fatal(err)
	}
	d.lock()
	e.ReleaseSeat()
	e.Change(func(f *Facts) { f.Info.Locked = true })
	d.mu.Unlock()
	if _, err := d.Reserve(t.Context(), joiner()); !errors.Is(err, codec.RoomLocked) || !d.Deserted() {
		t.Errorf("the directory missed the changes: %v", err)
	}

	d.lock()
	closed := e.CloseIfEmpty()
	d.mu.Unlock()
	if !closed || d.Named("", "x") != nil {
		t.Error("the name is not free")
	}
}

func TestSeatsStayWithinTheCapacityUnderRaces(t *testing.T) {
	const capacity = 3
	d, e := localWithRoom(t, capacity)
	var seated atomic.Int32
	var racing sync.WaitGroup
	for range 8 {
		racing.Go(func() {
			for range 2000 {
				if got, _ := d.Reserve(t.Context(), joiner()); got == nil {
					continue
				}
				if seated.Add(1) > capacity || e.CloseIfEmpty() {
					t.Error("the room is overfull, or closed with a seat taken")
				}
				seated.Add(-1)
				e.ReleaseSeat()
			}
		})
	}
	racing.Wait()
	if members := e.Facts().Info.Members; members != 0 || !d.Deserted() {
		t.Errorf("%d seats are still taken", members)
	}
}
