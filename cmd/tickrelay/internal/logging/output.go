package logging

import (
	"bytes"
	"fmt"
	"io"
	stdlog "log"
	"os"
	"os/signal"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/rs/zerolog"
)

const (
	// maxQueuedLog holds a line for each session of a full relay, as when all close at once.
	maxQueuedLog = 4 << 20
	// maxQueuedStdout is far more than the few lines with the addresses.
	maxQueuedStdout = 64 << 10
	// exitPatience is the longest that an output which is not read delays the exit.
	exitPatience = time.Second
)

// Output is all that a command writes while it runs a relay. No write to it waits for a reader.
type Output struct {
	Log     zerolog.Logger // goes to standard error
	Stdout  io.Writer      // takes whole lines
	Dropped atomic.Uint64  // lines of either

	stdout, stderr *queue
}

// Open also takes over the standard logger, which net/http and other libraries fall back on.
func Open(flags Flags) *Output {
	// Games must not end because whatever read the output has gone.
	signal.Ignore(syscall.SIGPIPE)
	zerolog.TimeFieldFormat = "2006-01-02T15:04:05.000Z07:00"

	o := new(Output)
	o.stdout = newQueue(os.Stdout, maxQueuedStdout, &o.Dropped, describeStdoutGap)
	o.stderr = newQueue(flags.formatter(os.Stderr), maxQueuedLog, &o.Dropped, describeLogGap)
	o.Stdout = o.stdout
	o.Log = newLogger(o.stderr).Level(flags.level())
	stdlog.SetFlags(0)
	stdlog.SetOutput(levelWriter{o.Log, zerolog.WarnLevel})
	return o
}

// Close writes what is queued, unless that takes too long.
func (o *Output) Close() {
	deadline := time.Now().Add(exitPatience)
	o.stdout.close(deadline)
	o.stderr.close(deadline)
}

// WriteLast writes the last words of such a command to standard error, unless that takes too long.
func WriteLast(text string) {
	written := make(chan struct{})
	go func() {
		defer close(written)
		fmt.Fprint(os.Stderr, text)
	}()
	select {
	case <-written:
	case <-time.After(exitPatience):
	}
}

func newLogger(out io.Writer) zerolog.Logger { return zerolog.New(out).With().Timestamp().Logger() }

// describeLogGap pays no heed to the level: whoever reads a log must know that it is incomplete.
func describeLogGap(lines uint64) []byte {
	var event bytes.Buffer
	log := newLogger(&event)
	log.Warn().Uint64("lines", lines).Msg("dropped log lines that the output did not take")
	return event.Bytes()
}

func describeStdoutGap(lines uint64) []byte { return fmt.Appendf(nil, "dropped %d lines\n", lines) }

// Standard returns a standard logger whose lines go to log, at the level.
func Standard(log zerolog.Logger, level zerolog.Level) *stdlog.Logger {
	return stdlog.New(levelWriter{log, level}, "", 0)
}

type levelWriter struct {
	log   zerolog.Logger
	level zerolog.Level
}

func (w levelWriter) Write(line []byte) (int, error) {
	w.log.WithLevel(w.level).Msg(strings.TrimSpace(string(line)))
	return len(line), nil
}
