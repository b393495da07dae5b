package room

import (
	"errors"
	"time"

	"github.com/tickrelay/tickrelay/backpressure"
	"github.com/tickrelay/tickrelay/codec"
)

// A warning stands for any number of events, so a few are enough.
var warningRate = backpressure.Rate{PerSecond: 2, Burst: 16}

// A refused write is told by name, so that the game can put it right. A burst may name every entry that a
// member can own. The sustained rate, about 10 KB a second, leaves a slow link room for the game.
const (
	refusalsPerSecond = 100
	leastRefusalBurst = 1000
)

// notices limits what a member is told of refusals that have no request to answer.
type notices struct {
	warnings, refusals backpressure.Quota
}

func (m *Member) warn(now time.Duration, notice codec.Control) {
	if m.isPresent() && m.notices.warnings.Take(now, warningRate, 1) {
		sent := notice // so that only a notice that is sent is allocated
		sent.Op = codec.OpNotice
		m.tell(now, &sent, 0)
	}
}

// refuseWrite tells the member why a write to the entry did not take effect.
func (m *Member) refuseWrite(now time.Duration, id codec.StateID, why error) {
	if !m.isPresent() {
		return
	}
	rate := backpressure.Rate{PerSecond: refusalsPerSecond, Burst: float64(max(leastRefusalBurst, 2*m.room.config.Limits.StateKeys))}
	if !m.notices.refusals.Take(now, rate, 1) {
		m.warn(now, codec.Control{Reason: codec.RateLimited, Detail: "more writes are refused than can be named"})
		return
	}
	notice := codec.Control{Op: codec.OpNotice, Reason: codec.OutOfMemory, Origin: id.Origin, Key: id.Key}
	var refusal *codec.Error
	if errors.As(why, &refusal) {
		notice.Reason, notice.Detail = refusal.Reason, refusal.Detail
	}
	m.tell(now, &notice, 0)
}

func (r *Room) dropOverQuota(now time.Duration, m *Member) {
	r.dropUnreliable(now, m, codec.RateLimited, "unreliable messages over the quota are dropped")
}

func (r *Room) dropUnreliable(now time.Duration, m *Member, reason codec.Reason, detail string) {
	r.counts.OverQuota++
	m.warn(now, codec.Control{Reason: reason, Detail: detail})
}
