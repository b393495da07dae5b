package backpressure

import "time"

// Held by TestBurstsShowCapacityUnlessThePathMoves.
const (
	// timingGrain is the noise of a measured round trip. A coarser one understates fast links; with a
	// finer one, noise passes for speed.
	timingGrain = time.Millisecond
	// doubtfulRounds pass without a verdict after the path's length has changed, since a burst can then
	// seem to take no time. More of them delay the leap after each such change.
	doubtfulRounds = 3
)

// capacityGauge reads a path's speed from how much longer a large burst takes than a small one.
type capacityGauge struct {
	// The yardstick is the smallest burst that met no queue.
	yardstickRTT   micros // 0 until there is one
	yardstickBytes int32
	doubt          uint8 // rounds until bursts are believed again
}

// measure returns a rate that the path has at least. It is 0 or less if this burst shows none.
func (g *capacityGauge) measure(rtt, base time.Duration, burst int) float64 {
	baseHasMoved := (g.yardstickRTT.duration() - base).Abs() > timingGrain
	if baseHasMoved && g.yardstickRTT != 0 {
		g.doubt = doubtfulRounds
	}
	metNoQueue := rtt <= base+timingGrain
	if metNoQueue && (baseHasMoved || burst < int(g.yardstickBytes)) {
		g.yardstickRTT = toMicros(rtt)
		g.yardstickBytes = int32(burst)
	}
	if g.doubt > 0 {
		return 0
	}
	extraBytes := burst - int(g.yardstickBytes)
	extraTime := rtt - base + timingGrain
	return float64(extraBytes) / extraTime.Seconds()
}

func (g *capacityGauge) endRound() {
	if g.doubt > 0 {
		g.doubt--
	}
}
