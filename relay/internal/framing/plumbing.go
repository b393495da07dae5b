package framing

import (
	"github.com/tickrelay/tickrelay/backpressure"
	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/hatch"
)

var codecPlumbing = hatch.Of((*codec.Run)(nil))
var queuePlumbing = hatch.Of((*backpressure.Queue)(nil))
