package main

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"
)

// terminal is one player's keyboard and screen.
type terminal struct {
	keyboard *io.PipeWriter
	lines    chan string
}

func (term *terminal) Write(line []byte) (int, error) {
	term.lines <- string(line)
	return len(line), nil
}

func start(t *testing.T, run func(context.Context, string, string, io.Reader, io.Writer) error, address, name string) *terminal {
	input, keyboard := io.Pipe()
	term := &terminal{keyboard, make(chan string, 16)}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(func() { cancel(); _ = keyboard.Close() })
	go func() {
		defer close(term.lines)
		fmt.Fprint(term, "ended with ", run(ctx, address, name, input, term))
	}()
	return term
}

// await returns the rest of the next line that begins so.
func (term *terminal) await(t *testing.T, prefix string) string {
	t.Helper()
	for line := range term.lines {
		if rest, found := strings.CutPrefix(line, prefix); found {
			return strings.TrimSpace(rest)
		}
		t.Log(line)
	}
	t.Fatalf("no line began with %s", prefix)
	return ""
}

func TestAFriendPlaysUntilTheHostingPlayerQuits(t *testing.T) {
	ann := start(t, host, "127.0.0.1:0", "ann")
	bob := start(t, play, ann.await(t, "hosting at "), "bob")
	bob.await(t, `"ann" is here`)
	fmt.Fprintln(bob.keyboard, "hello")
	ann.await(t, `"bob" says "hello"`)
	fmt.Fprintln(ann.keyboard, "bye")
	_ = ann.keyboard.Close()
	bob.await(t, `"ann" says "bye"`)
	bob.await(t, "the hosting player has quit")
	ann.await(t, "ended with <nil>")
	bob.await(t, "ended with <nil>")
}
