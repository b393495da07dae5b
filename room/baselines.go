package room

import (
	"time"

	"github.com/tickrelay/tickrelay/internal/delta"
)

const (
	// baselinesCost is the memory of an entry's baselines, without their values.
	baselinesCost = 192
	// baselineLife is how long an entry at rest keeps its baselines. Clients give theirs up sooner.
	baselineLife = time.Minute
	// recallGrace is how long uploaded baselines outlive their recall, for the deltas that are under way.
	recallGrace = 10 * time.Second

	tidyInterval, shortTidyInterval = 10 * time.Second, 500 * time.Millisecond
)

// baselines are the earlier values of an entry that deltas refer to. They only ever save bytes, so they are
// the first thing to go when memory is short.
type baselines struct {
	shown    delta.Series  // for the members
	uploaded delta.Pair    // by its holder's client
	dropAt   time.Duration // of those uploaded; 0 unless the client has been told to do without them
	charged  int32
	isShown  bool // the series is in use
}

func (e *entry) uploaded() *delta.Pair {
	if e.baselines == nil {
		return nil
	}
	return &e.baselines.uploaded
}

func (e *entry) ownBaselines() *baselines {
	if e.baselines == nil {
		e.baselines = new(baselines)
	}
	return e.baselines
}

// BaselineBytes returns how much of Buffered the baselines of all rooms take.
func (plumbing) BaselineBytes(l *Limits) int64 { return l.baselineBytes.Load() }

// hasRoomForBaselines gives them a fifth of the limit, and nothing of its last quarter.
func (r *Room) hasRoomForBaselines() bool {
	limits := r.config.Limits
	return limits.baselineBytes.Load() < limits.Memory/5 && !r.meter().Tight()
}

// hasRoomToRecall allows for uploaded baselines that are not wanted, but that a client may use until it hears so.
// A member whose writes are taken even when memory is full must not lose its last one this way.
func (r *Room) hasRoomToRecall(m *Member) bool {
	limits := r.config.Limits
	return limits.baselineBytes.Load() < limits.Memory/4 && (!r.meter().Full() || m.bytes <= smallState)
}

// mayKeepBaseline reports whether there is memory for the value, in place of one that takes that many bytes.
func (r *Room) mayKeepBaseline(value []byte, replaced int) bool {
	return len(value) <= replaced || r.hasRoomForBaselines()
}

// chargeBaselines follows each change of the entry's.
func (r *Room) chargeBaselines(e *entry) {
	b := e.baselines
	size := 0
	if b.isShown || b.uploaded[1].Number != 0 {
		size = baselinesCost + b.shown.Size() + b.uploaded.Size()
	} else {
		e.baselines = nil
	}
	if b.uploaded[1].Number == 0 {
		b.dropAt = 0
	}
	r.addBaselineBytes(size - int(b.charged))
	b.charged = int32(size)
}

func (r *Room) addBaselineBytes(bytes int) {
	if bytes != 0 {
		r.state.deltas.bytes += bytes
		r.config.Limits.baselineBytes.Add(int64(bytes))
		r.config.Limits.Buffered.Add(int64(bytes))
	}
}

func (r *Room) dropShownBaselines(e *entry) {
	if b := e.baselines; b != nil {
		b.shown, b.isShown = delta.Series{}, false
		r.chargeBaselines(e)
	}
}

func (r *Room) dropUploadedBaselines(e *entry) {
	if b := e.baselines; b != nil {
		b.uploaded = delta.Pair{}
		r.chargeBaselines(e)
	}
}

func (r *Room) dropBaselines(e *entry) {
	r.dropShownBaselines(e)
	r.dropUploadedBaselines(e)
}

// Tidy gives back the baselines of entries at rest, and all if memory is short. Call it about once a second.
func (plumbing) Tidy(r *Room, now time.Duration) {
	d := &r.state.deltas
	if d.bytes == 0 || now < d.tidied+shortTidyInterval {
		return
	}
	isShort := r.meter().Tight()
	if !isShort && now < d.tidied+tidyInterval {
		return
	}
	d.tidied = now
	r.tidyBaselinesOf(now, &r.relay, isShort)
	for _, m := range r.members {
		r.tidyBaselinesOf(now, m, isShort)
	}
}

func (r *Room) tidyBaselinesOf(now time.Duration, m *Member, isShort bool) {
	restingSince := r.clock.tickAt(now - baselineLife)
	var recalled rewrites
	for _, e := range m.owned {
		if b := e.baselines; b != nil && b.dropAt != 0 && now >= b.dropAt {
			r.dropUploadedBaselines(e)
		}
		if e.queuedBy == nil && e.shown.Written < restingSince {
			r.dropBaselines(e)
		}
		if !isShort {
			continue
		}
		r.dropShownBaselines(e)
		if b := e.baselines; b != nil && b.dropAt == 0 {
			b.dropAt = now + recallGrace
			recalled.add(e.id())
		}
	}
	recalled.tell(now, m)
}
