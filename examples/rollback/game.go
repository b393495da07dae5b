package main

// state is a game for two that follows from the inputs alone. Every input changes it for good.
type state struct {
	position [2]int32
	checksum uint64
}

func (s state) step(inputs [2]byte) state {
	for side, input := range inputs {
		s.position[side] += int32(input%3) - 1
		s.checksum = s.checksum*1099511628211 + uint64(s.position[side]) + uint64(input)
	}
	return s
}

// timeline runs ahead on a guess of the other side's input, and goes back when a guess was wrong.
type timeline struct {
	side          int
	local, remote []byte  // inputs by tick; remote has only those that are known
	guessed       []byte  // the remote input with which each tick was run
	states        []state // before each tick, and then the present
	rollbacks     int
}

func newTimeline(side int) *timeline { return &timeline{side: side, states: []state{{}}} }

func (t *timeline) present() state { return t.states[len(t.states)-1] }

// learn takes the other side's inputs from a tick on, which may repeat known ones.
func (t *timeline) learn(first int, inputs []byte) {
	for i, input := range inputs {
		tick := first + i
		if tick != len(t.remote) {
			continue
		}
		t.remote = append(t.remote, input)
		if tick < len(t.guessed) && t.guessed[tick] != input {
			t.guessed, t.states = t.guessed[:tick], t.states[:tick+1]
			t.rollbacks++
		}
	}
}

// catchUp runs every tick that has a local input. It guesses that the other side holds its last input.
func (t *timeline) catchUp() {
	for tick := len(t.guessed); tick < len(t.local); tick++ {
		var inputs [2]byte
		if inputs[t.side] = t.local[tick]; len(t.remote) > 0 {
			inputs[1-t.side] = t.remote[min(tick, len(t.remote)-1)]
		}
		t.guessed, t.states = append(t.guessed, inputs[1-t.side]), append(t.states, t.present().step(inputs))
	}
}
