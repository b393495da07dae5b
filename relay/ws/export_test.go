package ws

// Buffered returns the bytes that the handler holds for its sessions.
func (h *Handler) Buffered() int64 {
	p := &h.memory.commands
	p.mu.Lock()
	defer p.mu.Unlock()
	return int64(p.total + h.memory.queues.part.Used() + h.memory.frames.Used())
}

// Waiting returns how many sessions' messages wait for memory.
func (h *Handler) Waiting() int {
	p := &h.memory.commands
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.waiting)
}
