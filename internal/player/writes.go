package player

import (
	"slices"
	"time"

	"github.com/tickrelay/tickrelay/backpressure"
	"github.com/tickrelay/tickrelay/codec"
)

// writes holds the latest unsent value of each state entry. The relay applies writes in the order of
// their units, so they need not wait for one another.
type writes struct {
	pending  []codec.State // emptied slots keep their buffers
	index    map[codec.StateID]int
	options  map[codec.StateID]codec.StateOptions // repeated in each write, since any one may arrive first
	detached map[*codec.Control]codec.State       // writes that must precede a request
	barriers int                                  // unsent requests that later writes must not overtake
}

// SetState queues a copy of the value, in place of one that is not sent yet. options may be nil.
func (p *Player) SetState(id codec.StateID, data []byte, options *codec.StateOptions) error {
	if err := p.canSend(); err != nil {
		return err
	}
	limits, w := &p.options.Limits, &p.outbox.writes
	if err := limits.CheckState(id, data); err != nil {
		return err
	}
	i, queued := w.index[id]
	_, known := w.options[id]
	// A host may inherit more entries than it could create.
	if limit := limits.StateKeys + len(p.mirror.entries); !queued && len(w.pending) >= limit || options != nil && !known && len(w.options) >= limit {
		return codec.StateLimit.With("a member owns at most %d state entries", limits.StateKeys)
	}
	if w.index == nil {
		w.index, w.options = map[codec.StateID]int{}, map[codec.StateID]codec.StateOptions{}
	}
	if !queued {
		i = len(w.pending)
		w.index[id], w.pending = i, slices.Grow(w.pending, 1)[:i+1]
	}
	if options != nil {
		w.options[id] = *options
	}
	write := &w.pending[i]
	*write = codec.State{ID: id, Owner: id.Origin, Data: append(write.Data[:0], data...)}
	write.Options, write.HasOptions = w.options[id]
	return nil
}

// before takes an entry's unsent write out of the set when a request is about to delete it or give it away.
func (w *writes) before(request *codec.Control) {
	if request.Op != codec.OpDeleteState && request.Op != codec.OpGiveState {
		return
	}
	id := codec.StateID{Origin: request.Origin, Key: request.Key}
	delete(w.options, id)
	w.barriers++
	i, queued := w.index[id]
	if !queued {
		return
	}
	if w.detached == nil {
		w.detached = map[*codec.Control]codec.State{}
	}
	last := len(w.pending) - 1
	w.detached[request] = w.pending[i]
	w.pending[i], w.index[w.pending[last].ID] = w.pending[last], i
	w.pending[last], w.pending = codec.State{}, w.pending[:last]
	delete(w.index, id)
}

func (p *Player) sendLastWrite(now time.Duration, request *codec.Control) {
	w := &p.outbox.writes
	w.barriers = max(0, w.barriers-1)
	if write, found := w.detached[request]; found {
		delete(w.detached, request)
		run := codec.NewRun(codec.KindState, 0)
		run.AppendState(&write)
		p.conn.Queue.PushControl(now, run.All(), backpressure.AfterWrites)
		run.Release()
	}
}

// writesReady holds writes back while earlier ones wait in the queue, so that a slow link sends only the latest.
func (p *Player) writesReady() bool {
	w := &p.outbox.writes
	return len(w.pending) > 0 && !p.conn.Queue.HoldsWrites() && (w.barriers == 0 || p.requests.leavesNext())
}

func (p *Player) releaseWrites(now time.Duration) {
	if !p.writesReady() {
		return
	}
	w := &p.outbox.writes
	for rest := w.pending; len(rest) > 0; {
		run := codec.NewRun(codec.KindState, 0)
		for ; len(rest) > 0 && run.Size() < runCost; rest = rest[1:] {
			run.AppendState(&rest[0])
		}
		p.conn.Queue.Push(now, run.All(), true)
		run.Release()
	}
	clear(w.index)
	w.pending = w.pending[:0]
}
