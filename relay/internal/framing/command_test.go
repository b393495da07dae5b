package framing

import (
	"errors"
	"testing"

	"github.com/tickrelay/tickrelay/codec"
)

func FuzzCommands(f *testing.F) {
	f.Add(mustMarshal([]map[string]any{
		{"op": "send", "data": []byte("x"), "mode": 3, "channel": 255, "to": 4, "members": []int{1, 2}},
		{"op": "state", "key": 1, "origin": 2, "options": map[string]any{"group": 3}},
		{"op": "join", "room": "r", "options": map[string]any{"capacity": 4}},
	}))
	f.Fuzz(func(t *testing.T, message []byte) {
		commands, err := appendCommands(nil, message)
		if _, typed := errors.AsType[*codec.Error](err); err != nil && !typed {
			t.Fatalf("a refusal without a reason: %v", err)
		}
		for _, c := range commands {
			m := c.message()
			if id := c.write(1).ID; int64(m.Channel) != c.Channel || int64(m.To.Group) != c.Group || int64(id.Key) != c.Key {
				t.Fatalf("a number of %+v was cut", c)
			}
		}
	})
}
