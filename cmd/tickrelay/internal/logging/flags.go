// Package logging is the output of a command that runs a relay. A reader that falls behind loses lines,
// and delays no game.
package logging

import (
	"cmp"
	"io"
	"os"

	"github.com/mattn/go-colorable"
	"github.com/rs/zerolog"
	"golang.org/x/term"

	"github.com/tickrelay/tickrelay/cmd/tickrelay/internal/visible"
)

// Flags choose what is logged, and how.
type Flags struct {
	LogLevel  string `placeholder:"LEVEL" enum:"debug,info,warn,error" default:"info" help:"debug, info, warn or error. debug shows each session and room."`
	LogFormat string `placeholder:"FORMAT" enum:"auto,text,json" default:"auto" help:"text, json, or auto: text on a terminal and json elsewhere."`
	Trace     bool   `help:"Log each packet, and everything else."`
}

// level is info for the zero Flags.
func (f Flags) level() zerolog.Level {
	if f.Trace {
		return zerolog.TraceLevel
	}
	level, _ := zerolog.ParseLevel(cmp.Or(f.LogLevel, "info")) // kong has checked it
	return level
}

// formatter takes one event in JSON at a time, and writes it to out.
func (f Flags) formatter(out *os.File) io.Writer {
	terminal := term.IsTerminal(int(out.Fd()))
	if f.LogFormat == "json" || f.LogFormat != "text" && !terminal {
		return visible.JSON{Out: out}
	}
	return zerolog.ConsoleWriter{
		Out: colorable.NewColorable(out), NoColor: !terminal || os.Getenv("NO_COLOR") != "", TimeFormat: "15:04:05.000",
		FormatPrepare: escapeMessage,
	}
}

// escapeMessage is needed because the console writer quotes the values of fields, but not the message.
func escapeMessage(event map[string]any) error {
	if message, ok := event[zerolog.MessageFieldName].(string); ok {
		event[zerolog.MessageFieldName] = visible.Text(message)
	}
	return nil
}
