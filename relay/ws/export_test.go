package ws

// Buffered returns the bytes that the handler holds for its sessions.
func (h *Handler) Buffered() int64 {
	total := h.memory.queues.part.Used()
	for _, p := range []*pool{&h.memory.commands, &h.memory.events} {
		p.mu.Lock()
		total += p.total
		p.mu.Unlock()
	}
	return int64(total)
}

// Waiting returns how many sessions' messages wait for memory.
func (h *Handler) Waiting() int {
	p := &h.memory.commands
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.waiting)
}
