package backpressure

// Only loss far above what a bad radio link shows is taken for congestion. Lower thresholds throttle such
// a link; higher ones flood a link that drops without queueing. Held by TestBudgetHeedsOnlyHeavyLoss.
const (
	lossStopsGrowth = 0.3
	lossCutsRate    = 0.42
	// lossSample is the packets that one verdict rests on. Fewer give it sooner, and more often by chance.
	lossSample = 48
)

// At a rate that loss has cut, the next full sample is seconds away. mendedStreak packets in a row show
// sooner that it is over, and seldom arrive while it lasts. Held by TestStreakEndsHeavyLoss.
const mendedStreak = 8

// lossGauge measures the share of packets that are lost.
type lossGauge struct {
	settled, lost uint8 // of the sample under way
	lostBefore    uint8 // of the last full sample
	streak        uint8 // packets acknowledged since one was lost, up to mendedStreak
}

// share returns the loss of the last full sample, from 0 to 1.
func (g *lossGauge) share() float64 { return float64(g.lostBefore) / lossSample }

func (g *lossGauge) stopsGrowth() bool { return g.share() > lossStopsGrowth }

// add takes a packet's fate, and reports whether that has filled a sample.
func (g *lossGauge) add(lost bool) (sampleIsFull bool) {
	if lost {
		g.lost++
		g.streak = 0
	} else {
		g.streak = min(g.streak+1, mendedStreak)
	}
	if g.streak == mendedStreak && g.stopsGrowth() {
		*g = lossGauge{streak: g.streak}
	}
	g.settled++
	if g.settled < lossSample {
		return false
	}
	*g = lossGauge{lostBefore: g.lost, streak: g.streak}
	return true
}
