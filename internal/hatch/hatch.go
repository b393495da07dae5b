// Package hatch lets a public package offer functions to this module alone, since whatever it exports has to
// stay for good. The package makes them methods of an unexported, empty type, and one of its public types embeds
// a [Hatch] to that. Other modules cannot import [Of], and so cannot get at them. A call costs what any other does.
package hatch

// Hatch takes no room as a struct's first field. Embed it under an unexported alias.
type Hatch[Plumbing any] struct{}

func (Hatch[Plumbing]) leadsTo() (plumbing Plumbing) { return plumbing }

// Of returns what is behind the hatch of a type. Only the type counts, so pass a nil pointer.
func Of[Plumbing any](interface{ leadsTo() Plumbing }) (plumbing Plumbing) { return plumbing }
