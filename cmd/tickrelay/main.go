// Command tickrelay runs a relay, load-tests one, and talks to one.
package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/alecthomas/kong"
)

// commands stand in the order of the help.
type commands struct {
	Serve    serveCommand    `cmd:"" help:"Run a relay."`
	Demo     demoCommand     `cmd:"" help:"Run a relay with a game in the browser and a room of bots."`
	Join     joinCommand     `cmd:"" help:"Join a room, send each line of input, and print what happens there."`
	Loadtest loadtestCommand `cmd:"" help:"Drive a relay with bots, and report what they got."`
	Ping     pingCommand     `cmd:"" help:"Check the path to a relay, and say what is wrong with it."`
	Admin    adminCommand    `cmd:"" help:"Inspect and control a running relay."`
	Keygen   keygenCommand   `cmd:"" help:"Make a key for tokens, or a relay's own key."`
	Token    tokenCommand    `cmd:"" help:"Sign a token, to try sign-in."`
	Version  versionCommand  `cmd:"" help:"Print the version."`
}

// usageError is a fault of the command line or the configuration, for which the exit status is 2.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

func newParser() *kong.Kong {
	return kong.Must(&commands{},
		kong.Name("tickrelay"), kong.Description("A relay for client-authoritative multiplayer games."),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true}),
		kong.PostBuild(completeServeFlags),
	)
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
