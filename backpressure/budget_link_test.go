package backpressure

import (
	"math/rand/v2"
	"slices"
	"time"
)

// budgetLink is a sender with a Budget, a bottleneck, and a peer that acknowledges at once, in virtual
// time. A test may change the conditions between runs.
type budgetLink struct {
	bandwidth int           // bytes a second
	roundTrip time.Duration // without queues
	jitter    time.Duration // up to so much more, at random
	loss      float64
	freshRate int  // bytes a second of data that is dropped unless it can go at once
	bulk      bool // reliable data always waits

	budget    Budget
	random    *rand.Rand
	now       time.Duration
	busyUntil time.Duration // of the bottleneck
	flight    []budgetPacket
	inFlight  int
}

type budgetPacket struct {
	sentAt, settledAt time.Duration
	size              int
	burst             int // set on the last packet of a flush
	lost              bool
}

// budgetRun is what a link did in one run.
type budgetRun struct {
	delivered  int           // bytes a second
	freshShare float64       // of the fresh data, that was sent
	queue      time.Duration // that nine in ten flushes stayed under
}

const budgetFlushInterval = 10 * time.Millisecond

func (l budgetLink) start(seed uint64) *budgetLink {
	l.random = rand.New(rand.NewPCG(seed, 0))
	l.budget.Reset(0, 64<<20)
	return &l
}

func (l *budgetLink) run(span time.Duration) budgetRun {
	var delivered, freshSent int
	var queues []time.Duration
	for end := l.now + span; l.now < end; l.now += budgetFlushInterval {
		delivered += l.settle()
		queues = append(queues, max(0, l.busyUntil-l.now))
		freshSent += l.flush()
	}
	slices.Sort(queues)
	return budgetRun{
		delivered:  int(float64(delivered) / span.Seconds()),
		freshShare: float64(freshSent) / (float64(l.freshRate) * span.Seconds()),
		queue:      queues[len(queues)*9/10],
	}
}

func (l *budgetLink) settle() (delivered int) {
	for len(l.flight) > 0 && l.flight[0].settledAt <= l.now {
		p := l.flight[0]
		l.flight = l.flight[1:]
		l.inFlight -= p.size
		l.budget.Settled(p.size, p.lost)
		if p.lost {
			continue
		}
		delivered += p.size
		if p.burst > 0 {
			l.budget.Sample(p.settledAt, p.settledAt-p.sentAt, p.burst)
		}
	}
	return delivered
}

// flush shares the budget as a Queue does: where both kinds of data want more, each gets half.
func (l *budgetLink) flush() (fresh int) {
	available := max(0, l.budget.Available(l.now, l.inFlight))
	wanted := l.freshRate / int(time.Second/budgetFlushInterval)
	fresh = min(wanted, available)
	reliable := 0
	if l.bulk {
		fresh = min(wanted, available/2)
		reliable = available - fresh
	}
	l.transmit(fresh + reliable)
	l.budget.Sent(fresh+reliable, reliable, l.bulk || fresh < wanted, l.bulk)
	return fresh
}

func (l *budgetLink) transmit(burst int) {
	jitter := time.Duration(l.random.Int64N(int64(l.jitter) + 1))
	for left := burst; left > 0; left -= packetSize {
		p := budgetPacket{sentAt: l.now, size: min(left, packetSize), lost: l.random.Float64() < l.loss}
		if left <= packetSize {
			p.burst = burst
		}
		l.busyUntil = max(l.busyUntil, l.now) + time.Duration(p.size)*time.Second/time.Duration(l.bandwidth)
		p.settledAt = l.busyUntil + l.roundTrip + jitter
		if len(l.flight) > 0 {
			p.settledAt = max(p.settledAt, l.flight[len(l.flight)-1].settledAt)
		}
		l.flight = append(l.flight, p)
		l.inFlight += p.size
	}
}
