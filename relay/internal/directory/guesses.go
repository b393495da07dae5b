package directory

import (
	"maps"
	"net/netip"
	"time"

	"github.com/tickrelay/tickrelay/backpressure"
	"github.com/tickrelay/tickrelay/codec"
)

const (
	maxGuessers = 1 << 16
	// maxSharedGuessers bounds the addresses that one heartbeat reports to a cluster.
	maxSharedGuessers = 256
)

var (
	guessRate   = backpressure.Rate{PerSecond: 0.2, Burst: 10}
	errGuessing = codec.RateLimited.With("too many wrong codes or passwords from this address; wait a few seconds")
)

// guesses limits wrong codes and passwords by address prefix, so that reconnecting resets nothing. When
// the table is full, new prefixes share one quota.
type guesses struct {
	byPrefix  map[netip.Prefix]*backpressure.Quota
	overflow  backpressure.Quota
	unshared  map[netip.Prefix]int    // what the cluster has not been told; nil outside one
	undecided map[netip.Prefix]string // the last code that the cluster could not look up
}

func (g *guesses) open(now time.Duration, prefix netip.Prefix) bool {
	if quota := g.byPrefix[prefix]; quota != nil {
		return quota.Open(now, guessRate)
	}
	return len(g.byPrefix) < maxGuessers || g.overflow.Open(now, guessRate)
}

func (g *guesses) fail(now time.Duration, prefix netip.Prefix) {
	g.charge(now, prefix, 1)
	if g.unshared != nil && (len(g.unshared) < maxGuessers || g.unshared[prefix] > 0) {
		g.unshared[prefix]++
	}
}

// failOnce is for a code that the cluster could not look up. The guesser has still learnt that it opens
// nothing here, so it counts; but the client is told to retry, and doing so must not count again.
func (g *guesses) failOnce(now time.Duration, prefix netip.Prefix, code string) {
	if g.undecided[prefix] == code {
		return
	}
	g.fail(now, prefix)
	if g.byPrefix[prefix] != nil {
		if g.undecided == nil {
			g.undecided = map[netip.Prefix]string{}
		}
		g.undecided[prefix] = code
	}
}

func (g *guesses) share() map[netip.Prefix]int {
	shared := map[netip.Prefix]int{}
	for prefix, count := range g.unshared {
		if len(shared) == maxSharedGuessers {
			break
		}
		shared[prefix] = count
		delete(g.unshared, prefix)
	}
	return shared
}

// charge may overdraw the quota, so that guesses made on several nodes at once are all paid for.
func (g *guesses) charge(now time.Duration, prefix netip.Prefix, count int) {
	quota := g.byPrefix[prefix]
	switch {
	case quota != nil:
	case len(g.byPrefix) >= maxGuessers:
		quota = &g.overflow
	default:
		if g.byPrefix == nil {
			g.byPrefix = map[netip.Prefix]*backpressure.Quota{}
		}
		quota = new(backpressure.Quota)
		g.byPrefix[prefix] = quota
	}
	quota.Open(now, guessRate) // brings it up to now
	quota.Charge(count)
}

func (g *guesses) forget(now time.Duration) {
	forgiven := backpressure.Rate{PerSecond: guessRate.PerSecond, Burst: 0.01}
	maps.DeleteFunc(g.byPrefix, func(_ netip.Prefix, quota *backpressure.Quota) bool { return quota.Open(now, forgiven) })
	maps.DeleteFunc(g.undecided, func(prefix netip.Prefix, _ string) bool { return g.byPrefix[prefix] == nil })
}
