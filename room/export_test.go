package room

// SetSlice changes how much work one step may do, so that small rooms are sliced too.
func (r *Room) SetSlice(work int) { r.ticker.slice = work }
