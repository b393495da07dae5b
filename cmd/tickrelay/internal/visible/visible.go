// Package visible escapes text from the network, so that a terminal shows it and does not obey it.
package visible

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf16"
)

// invisible is true of what a terminal would obey or hide, such as escapes and changes of direction.
func invisible(r rune) bool { return !unicode.IsGraphic(r) }

// Text makes text from the network safe for one line of a terminal. Its escapes are valid in JSON too.
func Text(text string) string {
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

// JSON takes one line of JSON at a time. JSON itself lets DEL and the 8-bit controls through.
type JSON struct{ Out io.Writer }

func (w JSON) Write(line []byte) (int, error) {
	safe := line
	if body := bytes.TrimSuffix(line, []byte("\n")); bytes.ContainsFunc(body, invisible) {
		safe = []byte(Text(string(body)) + "\n")
	}
	_, err := w.Out.Write(safe)
	return len(line), err
}
