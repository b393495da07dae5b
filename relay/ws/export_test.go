package ws

// Buffered returns the bytes that the handler holds for its sessions.
func (h *Handler) Buffered() int64 { return h.buffered.Load() }
