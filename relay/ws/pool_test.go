package ws

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/tickrelay/tickrelay/relay/internal/meter"
)

// upload is a client that sends one message, which then leaves at once.
type upload struct {
	holding
	size, read int
	stopsAt    int // it sends no more than this
	over       bool
	closed     bool
}

func (u *upload) step(now time.Time) {
	for u.read < u.stopsAt && u.grow(now, chunkSize) {
		u.read += chunkSize
	}
	u.closed = u.stalls(now)
	if u.closed || u.read >= u.size {
		u.adjust(now, -u.read)
		u.finish()
		u.over = true
	}
}

func newUpload(p *pool, size, stopsAt int) *upload {
	return &upload{holding: holding{pool: p}, size: size, stopsAt: stopsAt}
}

// runUploads steps the uploads in a random order until the last one is over, and returns the time then.
func runUploads(t *testing.T, now time.Time, p *pool, uploads []*upload) time.Time {
	t.Helper()
	random := rand.New(rand.NewPCG(1, 0))
	for began, last := now, uploads[len(uploads)-1]; !last.over; now = now.Add(memoryRetry) {
		for _, i := range random.Perm(len(uploads)) {
			if u := uploads[i]; !u.over {
				u.step(now)
			}
			if most := p.limit + len(uploads)*allowance + 1<<20; p.total > most || p.meter.Used() > p.total {
				t.Fatalf("%d bytes are held and %d charged, want at most %d", p.total, p.meter.Used(), most)
			}
		}
		if now.Sub(began) > 10*time.Minute {
			t.Fatal("the uploads wait for each other")
		}
	}
	return now
}

func TestMessagesThatFillThePoolTakeTurnsAndAllFinish(t *testing.T) {
	for _, limit := range []int{1 << 20, 4 << 20, 64 << 20} {
		p := &newMemory(meter.New(limit), limit).commands
		var uploads []*upload
		for range 40 {
			u := newUpload(p, 1<<20, 512<<10)
			u.step(time.Unix(0, 0))
			u.stopsAt = u.size
			uploads = append(uploads, u)
		}
		now := time.Unix(0, 0)
		for i := range uploads {
			uploads[0], uploads[i] = uploads[i], uploads[0]
			now = runUploads(t, now, p, append(slices.Clone(uploads[1:]), uploads[0]))
			if uploads[0].closed {
				t.Fatalf("under a limit of %d, a client that kept sending was closed", limit)
			}
		}
		if p.meter.Used() != 0 || p.total != 0 || p.turn != nil || len(p.waiting) != 0 {
			t.Errorf("left: %d charged, %d held, %d waiting, turn %v", p.meter.Used(), p.total, len(p.waiting), p.turn != nil)
		}
	}
}

func TestMessagesThatNeverFinishDelayOthersOnlyForAWhile(t *testing.T) {
	for _, c := range []struct {
		before, after int // clients that never finish
		within        time.Duration
	}{{40, 0, 3 * stallPatience}, {5, 40, 12 * stallPatience}} {
		p := &newMemory(meter.New(4<<20), 4<<20).commands
		began := time.Unix(0, 0)
		var uploads []*upload
		honest := newUpload(p, 1<<20, 1<<20)
		for i := range c.before + 1 + c.after {
			u := honest
			if i != c.before {
				u = newUpload(p, 1<<20, 1000<<10)
				uploads = append(uploads, u)
			}
			u.step(began.Add(time.Duration(i)))
		}
		took := runUploads(t, began, p, append(uploads, honest)).Sub(began)
		if honest.closed || took > c.within {
			t.Errorf("%+v: closed %v after %v", c, honest.closed, took)
		}
	}
}

func TestNobodyIsClosedWhileNobodyWaits(t *testing.T) {
	u := newUpload(&newMemory(meter.New(1<<20), 1<<20).commands, 1<<20, 900<<10)
	u.step(time.Unix(0, 0))
	u.step(time.Unix(3600, 0))
	if u.closed || u.read != 900<<10 {
		t.Errorf("closed %v, with %d bytes read", u.closed, u.read)
	}
}

func TestFullMeterPassesOnlySmallMessagesAndOneTurn(t *testing.T) {
	account := meter.New(64 << 20)
	account.Charge(account.Limit())
	p := &newMemory(account, account.Limit()).commands
	first, second := holding{pool: p}, holding{pool: p}
	now := time.Unix(0, 0)
	if !first.grow(now, 1<<20) || !second.grow(now, allowance) || second.grow(now, 1) {
		t.Fatalf("%d and %d bytes were granted", first.bytes, second.bytes)
	}
	first.finish()
	if first.grow(now, 1) || second.grow(now, 1) {
		t.Error("a turn began before the last one's message had left")
	}
	account.Release(account.Limit() / 4)
	if !second.grow(now, 1) {
		t.Error("refused, though the meter has room again")
	}
}

func TestFullMeterStillLetsSomeDatagramsLeave(t *testing.T) {
	const limit, page = 1 << 20, 4 << 10
	account := meter.New(limit)
	account.Charge(limit)
	queues := newMemory(account, limit).queues
	granted := 0
	for queues.Reserve(page) {
		granted += page
	}
	if granted != limit/16 || account.Used() != limit+granted {
		t.Errorf("%d bytes were granted, and the meter shows %d", granted, account.Used())
	}
	queues.Release(granted)
	if account.Used() != limit || queues.part.Used() != 0 {
		t.Errorf("%d and %d bytes stay charged", account.Used(), queues.part.Used())
	}
}
