package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/tickrelay/tickrelay/codec"
)

const (
	// memoryPatience is how long refusing growth gets to bring the relay back under its limit.
	memoryPatience = time.Second
	// oneMessagePatience is for a limit so small that one message can exceed it, with the copies that it has on its way.
	oneMessagePatience = 10 * time.Second
	copiesOfAMessage   = 3
	// smallHolding is too little for closing its session to help.
	smallHolding     = 16 << 10
	mostClosedAtOnce = 64
)

// Beat is called by one goroutine at each sched.BeatInterval. sessions returns all that are open.
func (e *Engine) Beat(now time.Duration, sessions func() []*Session) {
	s := &e.shared
	running := s.pulse.Beat(now).Running(now)
	s.local.Tidy()

	excess := s.Meter.Used() - s.Meter.Limit()
	patience := memoryPatience
	if s.Meter.Used() <= copiesOfAMessage*s.Limits.Reliable {
		patience = oneMessagePatience
	}
	switch {
	case excess <= 0:
		e.overBudget = 0
	case e.overBudget == 0:
		e.overBudget = running
	case running-e.overBudget >= patience:
		e.overBudget = running
		closeLargestHolders(sessions(), excess)
	}
}

func closeLargestHolders(sessions []*Session, excess int) {
	type holder struct {
		session *Session
		bytes   int
	}
	var holders []holder
	for _, s := range sessions {
		stats := s.Stats()
		if bytes := stats.Backlog + stats.Held; bytes > smallHolding {
			holders = append(holders, holder{s, bytes})
		}
	}
	slices.SortStableFunc(holders, func(a, b holder) int { return cmp.Compare(b.bytes, a.bytes) })
	for _, h := range holders[:min(len(holders), mostClosedAtOnce)] {
		h.session.Abort(codec.OutOfMemory.With("the relay is out of buffer memory, and this session held the most"))
		excess -= h.bytes
		if excess <= 0 {
			return
		}
	}
}

// JudgeLoad is called by one goroutine about once a second. It logs when overload begins and ends.
func (e *Engine) JudgeLoad(now time.Duration) {
	if !e.overload.Sample(now, e.Workers()) {
		return
	}
	log := &e.shared.logs.all
	if e.overload.Active() {
		log.Warn().Int("late_workers", e.overload.LateWorkers()).Int("workers", len(e.shared.workers)).
			Msg("overloaded: the workers keep missing their ticks, so new rooms are refused (add CPU, or move rooms away)")
	} else {
		log.Info().Msg("overload is over")
	}
}
