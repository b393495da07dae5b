package engine

import (
	"sync/atomic"

	"github.com/tickrelay/tickrelay/codec"
)

var errOnlyCarryOn = codec.RelayFull.With("the relay has places left only for the members of its restored rooms")

// Awaited counts the members of restored rooms whose clients have yet to carry on. It is safe for concurrent use.
type Awaited struct{ now, ever atomic.Int64 }

// Awaited returns the relay's.
func (e *Engine) Awaited() *Awaited { return &e.shared.awaited }

// Now returns how many there are.
func (a *Awaited) Now() int { return int(a.now.Load()) }

// Ever returns how many there have been since the start.
func (a *Awaited) Ever() int { return int(a.ever.Load()) }

func (a *Awaited) add() {
	a.now.Add(1)
	a.ever.Add(1)
}

// standInKeeper is the [Keeper] of a session that the gate never saw.
type standInKeeper Awaited

func (k *standInKeeper) Closed() { k.now.Add(-1) }
func (*standInKeeper) Gone()     {}

// OnlyCarryOn has a connect request refused. Call it before [Engine.Admit].
func (s *Session) OnlyCarryOn() { s.mayOnlyCarryOn = true }
