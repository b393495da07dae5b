package backpressure

import "github.com/tickrelay/tickrelay/codec"

// marks is a set of entries' names that take turns.
type marks struct {
	turns fifo[codec.StateID]
	set   map[codec.StateID]struct{}
}

func (m *marks) len() int { return m.turns.len() }

func (m *marks) has(id codec.StateID) bool {
	_, marked := m.set[id]
	return marked
}

// add reports whether the name is new.
func (m *marks) add(id codec.StateID) bool {
	if m.has(id) {
		return false
	}
	if m.set == nil {
		m.set = map[codec.StateID]struct{}{}
	}
	m.set[id] = struct{}{}
	m.turns.push(id)
	return true
}

func (m *marks) take() codec.StateID {
	id := m.turns.pop()
	delete(m.set, id)
	return id
}

func (m *marks) trim() {
	if m.len() == 0 && isOversized(0, cap(m.turns.items)) {
		*m = marks{}
	}
}
