// Package logging is the log of a command that runs a relay.
package logging

import (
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

// Logger returns a logger that writes to out.
func (f *Flags) Logger(out *os.File) zerolog.Logger {
	zerolog.TimeFieldFormat = "2006-01-02T15:04:05.000Z07:00"
	var writer io.Writer = visible.JSON{Out: out}
	if terminal := term.IsTerminal(int(out.Fd())); f.LogFormat == "text" || f.LogFormat == "auto" && terminal {
		// The writer quotes the values of fields, but not the message.
		writer = zerolog.ConsoleWriter{
			Out: colorable.NewColorable(out), NoColor: !terminal || os.Getenv("NO_COLOR") != "", TimeFormat: "15:04:05.000",
			FormatPrepare: func(event map[string]any) error {
				if message, ok := event[zerolog.MessageFieldName].(string); ok {
					event[zerolog.MessageFieldName] = visible.Text(message)
				}
				return nil
			},
		}
	}
	level, _ := zerolog.ParseLevel(f.LogLevel) // kong has checked it
	if f.Trace {
		level = zerolog.TraceLevel
	}
	return zerolog.New(writer).Level(level).With().Timestamp().Logger()
}
