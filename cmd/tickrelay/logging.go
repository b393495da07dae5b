package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/mattn/go-colorable"
	"github.com/rs/zerolog"
	"golang.org/x/term"
)

type logFlags struct {
	LogLevel  string `placeholder:"LEVEL" enum:"debug,info,warn,error" default:"info" help:"debug, info, warn or error. debug shows each session and room."`
	LogFormat string `placeholder:"FORMAT" enum:"auto,text,json" default:"auto" help:"text, json, or auto: text on a terminal and json elsewhere."`
	Trace     bool   `help:"Log each packet, and everything else."`
}

func (f *logFlags) logger(out *os.File) zerolog.Logger {
	zerolog.TimeFieldFormat = "2006-01-02T15:04:05.000Z07:00"
	var writer io.Writer = visibleJSON{out}
	if terminal := term.IsTerminal(int(out.Fd())); f.LogFormat == "text" || f.LogFormat == "auto" && terminal {
		// The writer quotes the values of fields, but not the message.
		writer = zerolog.ConsoleWriter{
			Out: colorable.NewColorable(out), NoColor: !terminal || os.Getenv("NO_COLOR") != "", TimeFormat: "15:04:05.000",
			FormatPrepare: func(event map[string]any) error {
				if message, ok := event[zerolog.MessageFieldName].(string); ok {
					event[zerolog.MessageFieldName] = visibleText(message)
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

// invisible is true of what a terminal would obey or hide, such as escapes and changes of direction.
func invisible(r rune) bool { return !unicode.IsGraphic(r) }

// visibleText makes text from the network safe for one line of a terminal. Its escapes are valid in JSON too.
func visibleText(text string) string {
	var out strings.Builder
	for _, r := range text {
		if !invisible(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}

// visibleJSON takes one line of JSON at a time. JSON itself lets DEL and the 8-bit controls through.
type visibleJSON struct{ out io.Writer }

func (w visibleJSON) Write(line []byte) (int, error) {
	safe := line
	if body := bytes.TrimSuffix(line, []byte("\n")); bytes.ContainsFunc(body, invisible) {
		safe = []byte(visibleText(string(body)) + "\n")
	}
	_, err := w.out.Write(safe)
	return len(line), err
}
