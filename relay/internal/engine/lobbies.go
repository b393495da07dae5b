package engine

import "sync/atomic"

// lobbySize bounds the sessions that one pass of a lobby scans, roughly.
const lobbySize = 256

// lobbies are the cells of the sessions that are in no room.
type lobbies struct {
	cells []cell
	inUse atomic.Int64
}

func (l *lobbies) init(workers workers, maxSessions int) {
	l.cells = make([]cell, max(len(workers), (maxSessions+lobbySize-1)/lobbySize))
	for i := range l.cells {
		l.cells[i].init(workers[i%len(workers)], nil)
	}
	l.fit(0)
}

// fit lets few sessions share few lobbies, so that their keepalives share passes.
func (l *lobbies) fit(sessions int) { l.inUse.Store(int64(min(len(l.cells), 1+sessions/lobbySize))) }

func (l *lobbies) of(sessionID uint64) *cell { return &l.cells[sessionID%uint64(l.inUse.Load())] }
