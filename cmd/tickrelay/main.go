// Command tickrelay runs a relay, load-tests one, and talks to one.
package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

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

func newParser() *kong.Kong {
	return kong.Must(&struct{}{}, slices.Concat(commands, []kong.Option{
		kong.Name("tickrelay"), kong.Description("A relay for client-authoritative multiplayer games."),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true}),
		kong.PostBuild(completeServeFlags),
	})...)
}

func run(args []string) error {
	switch {
	case len(args) == 0:
		return usageError{errors.New("name a command, such as serve or loadtest (tickrelay --help lists them)")}
	case args[0] == "help":
		args = append(args[1:], "--help")
	case args[0] == "--version":
		args[0] = "version"
	}
	selected, err := newParser().Parse(args)
	if err != nil {
		return usageError{err}
	}
	return selected.Run()
}

func main() {
	err := run(os.Args[1:])
	if err == nil {
		return
	}
	for line := range strings.SplitSeq(err.Error(), "\n") {
		fmt.Fprintln(os.Stderr, "tickrelay:", visibleText(line))
	}
	if errors.As(err, new(usageError)) {
		os.Exit(2)
	}
	os.Exit(1)
}
