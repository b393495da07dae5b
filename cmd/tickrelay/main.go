// Command tickrelay runs a relay, load-tests one, and talks to one.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/alecthomas/kong"
)

// commands are added by the files that define them.
var commands []kong.Option

func addCommand(name, help string, command any) {
	commands = append(commands, kong.DynamicCommand(name, help, "", command))
}

// usageError is a fault of the command line or the configuration, for which the exit status is 2.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

func main() {
	parser := kong.Must(&struct{}{}, append(commands, kong.Name("tickrelay"), kong.Description("A relay for client-authoritative multiplayer games."))...)
	selected, err := parser.Parse(os.Args[1:])
	if err != nil {
		err = usageError{err}
	} else if err = selected.Run(); err == nil {
		return
	}
	fmt.Fprintln(os.Stderr, "tickrelay:", err)
	if errors.As(err, new(usageError)) {
		os.Exit(2)
	}
	os.Exit(1)
}
