package delta

import (
	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/hatch"
)

var codecPlumbing = hatch.Of((*codec.Run)(nil))
