// Package usage marks the faults of a command line or a configuration, for which the exit status is 2.
package usage

import "errors"

type fault struct{ error }

func (f fault) Unwrap() error { return f.error }

// Fault marks err as the user's mistake.
func Fault(err error) error { return fault{err} }

// IsFault reports whether err, or an error in it, is so marked.
func IsFault(err error) bool { return errors.As(err, new(fault)) }
