package backpressure

import "github.com/tickrelay/tickrelay/internal/hatch"

// plumbing has what only the relay's own packages may call. They get it from the hatch of [Queue].
type plumbing struct{}

type plumbingHatch = hatch.Hatch[plumbing]

var _ = Queue{}.plumbingHatch // the linter cannot see that other packages use it
