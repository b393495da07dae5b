package backpressure

import (
	"math"
	"time"
)

// Tuning of the send budget. Rates are in bytes a second.
const (
	initialRate = 256 << 10 // a room of 128 at 60 Hz nearly fits at once
	minimumRate = 4 << 10
	packetSize  = 1200
	burstTime   = 36 * time.Millisecond // just over the longest pause between two flushes
	rushTime    = 5 * time.Millisecond
	minRound    = 50 * time.Millisecond
	baseWindow  = 10 * time.Second // the lowest round trip is forgotten after one to two of these

	// Bulk data can wait, so it yields to the first sign of a queue. Fresh data is lost by waiting.
	bulkQueueTarget  = 8 * time.Millisecond
	freshQueueTarget = 50 * time.Millisecond

	// Only loss far above what a bad radio link shows is taken for congestion.
	lossSample      = 48
	lossStopsGrowth = 0.3
	lossCutsRate    = 0.42
	// At a rate that loss has cut, the next sample is seconds away. So many packets in a row show sooner that it is over.
	mendedStreak = 8
)

// Budget infers how fast a path takes data. Its signal is queueing delay, not loss: a slow link gets
// less before its buffers fill, and a lossy one is not throttled. The zero value is not usable; call Reset.
type Budget struct {
	rate, tokens          float64
	refilled              time.Duration
	delivered             float64       // rate at which the peer acknowledged, over the last two rounds
	beforeCuts            float32       // 0 unless a queue stands
	fresh                 float32       // rate of what cannot wait, over the last few rounds
	plateau, plateauSince time.Duration // the round trip that has not changed while it does

	base      [2]time.Duration // lowest round trip of this window and of the one before
	baseSince time.Duration
	sampled   time.Duration
	yardstick struct{ micros, burst int32 } // a small burst that met no queue
	queueing  [3]int32                      // µs, of the latest samples
	lastLost  uint8                         // of the last full sample of packets
	streak    uint8                         // packets acknowledged since one was lost
	jitter    time.Duration

	round          round
	ceiling        int32
	cleanRounds    uint8
	doubt          uint8 // rounds until bursts show the capacity again
	resolved, lost uint8
}

type round struct {
	start         time.Duration
	capacity      float64 // the path is at least this fast, judging by how bursts were spread out
	sent, acked   int32
	fresh         int32 // of sent
	limited, bulk bool
}

// Reset forgets the path, and sets a rate that is never exceeded.
func (b *Budget) Reset(now time.Duration, ceiling int) {
	*b = Budget{ceiling: int32(min(ceiling, math.MaxInt32)), rate: min(initialRate, float64(ceiling)), refilled: now, baseSince: now}
	b.round.start, b.tokens = now, b.depth()
}

// Rate returns the bytes a second that the path is believed to take.
func (b *Budget) Rate() int { return int(b.rate) }

func (b *Budget) depth() float64 { return max(b.rate*burstTime.Seconds(), 2*packetSize) }

func (b *Budget) baseRTT() time.Duration {
	if b.base[0] == 0 {
		return 100 * time.Millisecond
	}
	return min(b.base[0], b.base[1])
}

// Available returns the bytes that may be sent now, with inFlight bytes unacknowledged.
func (b *Budget) Available(now time.Duration, inFlight int) int {
	if now > b.refilled {
		b.tokens = min(b.depth(), b.tokens+b.rate*float64(now-b.refilled)*1e-9)
		b.refilled = now
	}
	flight := b.baseRTT()*3/2 + 4*b.jitter + 130*time.Millisecond
	return min(int(b.tokens), int(b.rate*float64(flight)*1e-9)+2*packetSize-inFlight)
}

// Sent records a flush of so many bytes, of which some were reliable data. limited says that data was
// left waiting, and bulk that it was reliable data.
func (b *Budget) Sent(bytes, reliable int, limited, bulk bool) {
	b.tokens -= float64(bytes)
	b.round.sent += int32(bytes)
	b.round.fresh += int32(bytes - reliable)
	b.round.limited = b.round.limited || limited
	b.round.bulk = b.round.bulk || bulk
}

// Settled records that a packet was acknowledged or lost.
func (b *Budget) Settled(bytes int, lost bool) {
	if lost {
		b.lost, b.streak = b.lost+1, 0
	} else {
		b.round.acked, b.streak = b.round.acked+int32(bytes), min(b.streak+1, mendedStreak)
	}
	if b.streak == mendedStreak && b.loss() > lossStopsGrowth {
		b.resolved, b.lost, b.lastLost = 0, 0, 0
	}
	if b.resolved++; b.resolved == lossSample {
		if b.lastLost = b.lost; b.loss() > lossCutsRate {
			b.setRate(min(b.rate, max(b.rate/2, b.delivered*1.25)))
		}
		b.resolved, b.lost = 0, 0
	}
}

func (b *Budget) loss() float64 { return float64(b.lastLost) / lossSample }

// Sample records the round trip of a packet that ended a burst of this many bytes.
func (b *Budget) Sample(now, rtt time.Duration, burst int) {
	rtt = max(rtt, time.Microsecond)
	switch {
	case b.base[0] == 0:
		b.base, b.baseSince = [2]time.Duration{rtt, rtt}, now
	case now-b.baseSince > baseWindow:
		b.base, b.baseSince = [2]time.Duration{rtt, b.base[0]}, now
	default:
		b.base[0] = min(b.base[0], rtt)
	}
	extra := rtt - b.baseRTT()
	b.round.capacity = max(b.round.capacity, b.spread(rtt, burst))

	// A burst queues behind itself even on an idle link. Only delay beyond that is a standing queue.
	ownDelay := time.Duration(float64(burst) / max(b.delivered, minimumRate) * 1e9)
	queueing := max(0, extra-min(ownDelay, 120*time.Millisecond))
	standing := b.standingQueue(now, queueing)

	elapsed := now - b.round.start
	roundOver := elapsed >= max(minRound, b.baseRTT())
	if roundOver {
		b.delivered = (b.delivered + float64(b.round.acked)/elapsed.Seconds()) / 2
		b.fresh += (float32(float64(b.round.fresh)/elapsed.Seconds()) - b.fresh) / 4
	}
	switch target := b.queueTarget(); {
	case standing > target:
		b.slowDown(now, standing, rtt)
	case !roundOver:
	case standing > target/2:
		b.cleanRounds, b.beforeCuts = 0, 0
	default:
		b.beforeCuts = 0
		b.speedUp(elapsed)
	}
	if roundOver {
		b.doubt -= min(b.doubt, 1)
		b.round = round{start: now, bulk: b.round.limited && b.round.bulk && b.beforeCuts != 0}
	}
}

// spread returns a speed that the path has at least, from how much longer than the yardstick a larger burst
// took. While the path's length changes it returns 0, since a burst can then seem to take no time.
func (b *Budget) spread(rtt time.Duration, burst int) float64 {
	const grain, doubtfulRounds = time.Millisecond, 3
	y, base := &b.yardstick, b.baseRTT()
	moved := (time.Duration(y.micros)*time.Microsecond - base).Abs() > grain
	if moved && y.micros != 0 {
		b.doubt = doubtfulRounds
	}
	if rtt <= base+grain && (moved || burst < int(y.burst)) {
		y.micros, y.burst = micros(rtt), int32(burst)
	}
	if b.doubt > 0 {
		return 0
	}
	return float64(burst-int(y.burst)) / (rtt - base + grain).Seconds()
}

// standingQueue takes a sample, and returns the least of the latest three.
func (b *Budget) standingQueue(now, queueing time.Duration) time.Duration {
	q := &b.queueing
	// After a hiccup at either end, acknowledgements come in a rush. They are one sample, not a trend.
	if now-b.sampled < rushTime {
		q[0] = min(q[0], micros(queueing))
	} else {
		// A queue makes the round trip climb or fall; only jitter makes it zigzag.
		zigzag := time.Duration(0)
		if last, before := micros(queueing)-q[0], q[0]-q[1]; (last < 0) != (before < 0) {
			zigzag = min((time.Duration(last) * time.Microsecond).Abs(), (time.Duration(before) * time.Microsecond).Abs(), 40*time.Millisecond)
		}
		if b.beforeCuts == 0 || zigzag < b.jitter {
			b.jitter += (zigzag - b.jitter) / 16
		}
		*q, b.sampled = [3]int32{micros(queueing), q[0], q[1]}, now
	}
	return time.Duration(min(q[0], q[1], q[2])) * time.Microsecond
}

func micros(d time.Duration) int32 { return int32(min(d, time.Minute).Microseconds()) }

func (b *Budget) queueTarget() time.Duration {
	if b.round.bulk {
		return b.withJitter(bulkQueueTarget)
	}
	return b.withJitter(freshQueueTarget)
}

func (b *Budget) withJitter(target time.Duration) time.Duration { return target + 5*b.jitter }

// speedUp leaps where bursts have shown spare capacity. Elsewhere it asks for a little more than is
// being delivered, so that it cannot run far ahead of a full link before the queue shows.
func (b *Budget) speedUp(elapsed time.Duration) {
	if busy := b.round.limited || float64(b.round.sent) > b.rate*elapsed.Seconds()*0.4; !busy || b.loss() > lossStopsGrowth {
		b.cleanRounds = 0
		return
	}
	b.cleanRounds = min(b.cleanRounds+1, 40)
	// Where jitter hides the spacing of bursts, only asking finds the capacity.
	more := 1.04 + 0.005*float64(b.cleanRounds) + min(0.5, b.jitter.Seconds()/0.01)
	b.setRate(min(2*b.rate, max(b.rate, 0.9*b.round.capacity, more*b.delivered/(1-b.loss()))))
}

func (b *Budget) slowDown(now, queueing, rtt time.Duration) {
	if b.beforeCuts == 0 || (rtt-b.plateau).Abs() > 5*time.Millisecond+b.plateau/16+5*b.jitter {
		b.plateau, b.plateauSince = rtt, now
	}
	b.cleanRounds, b.beforeCuts = 0, max(b.beforeCuts, float32(b.rate))
	if now-b.plateauSince > 2*rtt+150*time.Millisecond {
		// Our own queue would have shrunk by now. The path itself has become longer.
		b.setRate(max(b.rate, float64(b.beforeCuts)/2))
		b.base, b.queueing, b.beforeCuts = [2]time.Duration{rtt, rtt}, [3]int32{}, 0
		return
	}
	drain := min(0.9, max(0.5, 1-queueing.Seconds()/0.4))
	target := b.delivered * drain
	if queueing <= b.withJitter(freshQueueTarget) {
		// Only bulk data yields to so short a queue, and it takes half of whatever is left.
		target = max(target, 2*float64(b.fresh))
	}
	b.setRate(min(b.rate, target))
}

func (b *Budget) setRate(rate float64) { b.rate = min(max(rate, minimumRate), float64(b.ceiling)) }
