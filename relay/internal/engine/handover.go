package engine

// adoption is a session on its way into a cell.
type adoption struct {
	session *Session
	then    command // may be nil
	settled bool
}

// adopt hands a session over to the cell, which then runs a command. The caller, the session's owner until
// now, must not touch it afterwards.
func (c *cell) adopt(s *Session, then command) {
	a := &adoption{session: s, then: then}
	s.adoption = a
	s.home.Store(c)
	c.adoptions.put(a)
	c.wakeSoon()
}

// settle completes an adoption, once: in its turn, or earlier if a packet or a command needs the session.
func (c *cell) settle(a *adoption) {
	if a.settled {
		return
	}
	a.settled = true
	s := a.session
	s.adoption = nil
	c.add(s)
	if s.framed == nil {
		c.worker.shared.Listener.Assign(s.ID(), c.worker.index)
	}
	if a.then != nil {
		a.then(c.now)
	}
}

// misplaced reports whether the session belongs in another cell, or in none.
func (c *cell) misplaced(s *Session) bool {
	if s.stay.member != nil || s.stay.reserved != nil && s.stay.reserved.waiting {
		return false
	}
	return s.phase == gone || c.room != nil || s.readyToEnter()
}

// readyToEnter waits for the old room's data to go first, since the new room's must follow "left".
func (s *Session) readyToEnter() bool { return s.stay.reserved != nil && s.link.conn.Queue.Empty() }

// handOverIfMisplaced reports whether the session has left the cell.
func (c *cell) handOverIfMisplaced(s *Session) bool {
	switch {
	case !c.misplaced(s):
		return false
	case s.phase == gone:
		if !s.standIn {
			c.worker.shared.Listener.Forget(s.ID())
		}
		s.keeper.Gone()
	case s.standIn:
		return false // its next flush ends it
	case s.readyToEnter():
		s.stay.reserved.room.cell.adopt(s, s.arrive)
	default:
		c.worker.shared.lobbies.of(s.ID()).adopt(s, nil)
	}
	return true
}
