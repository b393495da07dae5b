package codec

import "github.com/tickrelay/tickrelay/internal/hatch"

// plumbing has what only the relay's own packages may call. They get it from the hatch of [Run].
type plumbing struct{}

type plumbingHatch = hatch.Hatch[plumbing]

var _ = Run{}.plumbingHatch // the linter cannot see that other packages use it
