package engine

import (
	"github.com/tickrelay/tickrelay/internal/hatch"
	"github.com/tickrelay/tickrelay/room"
)

var roomPlumbing = hatch.Of((*room.Room)(nil))
