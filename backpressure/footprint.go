package backpressure

import "github.com/tickrelay/tickrelay/internal/feed"

// About what each thing in a queue takes, with the slack of the slice or map that holds it.
const (
	itemMemory  = 160
	laneMemory  = 192
	pieceMemory = 40
	markMemory  = 48
)

// footprint charges a queue's own lists to its room's meter. Runs are charged by whoever makes them.
type footprint struct {
	meter  feed.Meter // zero until the queue joins a room, and kept while a backlog from there is sent
	charge feed.Charge
}

func (f *footprint) chargeTo(meter feed.Meter) {
	f.clear()
	f.meter = meter
}

func (f *footprint) update(c *contents) {
	if f.meter.Used == nil {
		return
	}
	pieces := len(c.unreliable.pieces) + c.state.lost.len()
	f.charge.Set(f.meter.Used, itemMemory*c.reliable.items+laneMemory*len(c.reliable.lanes)+pieceMemory*pieces+markMemory*c.state.marks.len())
}

func (f *footprint) clear() { f.charge.Set(f.meter.Used, 0) }

func (f *footprint) meterIsFull() bool { return f.meter.Used != nil && f.meter.Full() }

func (f *footprint) meterIsTight() bool { return f.meter.Used != nil && f.meter.Tight() }
