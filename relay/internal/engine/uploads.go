package engine

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/tickrelay/tickrelay/backpressure"
	"github.com/tickrelay/tickrelay/relay/internal/meter"
)

// turnLength is how long one unfinished message may keep the others waiting. At the default upload rate,
// the largest takes a second.
const turnLength = 5 * time.Second

// trickle is the reliable data that a session may send while the relay is out of memory: a game's worth.
var trickle = backpressure.Rate{PerSecond: 16 << 10, Burst: 16 << 10}

// uploads decides whose reliable data is taken while memory is short. A packet that is refused is not
// acknowledged, so its sender waits and loses nothing.
//
// Unfinished messages may fill half of the meter. From then on one session at a time goes on with its
// own, since memory comes back only when a message is whole.
type uploads struct {
	unfinished atomic.Int64 // bytes, of all sessions

	mu        sync.Mutex
	turn      *upload
	turnBegan time.Duration
}

// upload is a session's part in that.
type upload struct {
	unfinished int32
	hadTurn    bool
	quota      backpressure.Quota
}

func (u *uploads) areCrowded(account *meter.Meter) bool {
	return u.unfinished.Load() > int64(account.Limit()/2) || account.Full()
}

// admit is asked only while uploads are crowded.
func (u *uploads) admit(now time.Duration, from *upload, bytes int, account *meter.Meter) bool {
	if from.unfinished > smallHolding {
		return u.takeTurn(now, from)
	}
	return !account.Full() || from.quota.Take(now, trickle, bytes)
}

func (u *uploads) takeTurn(now time.Duration, from *upload) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.turn != from && (u.turn == nil || now-u.turnBegan >= turnLength) {
		u.turn, u.turnBegan = from, now
		from.hadTurn = true
	}
	return u.turn == from
}

// note takes what a session holds of unfinished messages now. Its turn ends with its large ones.
func (u *uploads) note(from *upload, unfinished int) {
	if unfinished == int(from.unfinished) {
		return
	}
	u.unfinished.Add(int64(unfinished) - int64(from.unfinished))
	from.unfinished = int32(unfinished)
	if !from.hadTurn || unfinished > smallHolding {
		return
	}
	from.hadTurn = false
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.turn == from {
		u.turn = nil
	}
}
