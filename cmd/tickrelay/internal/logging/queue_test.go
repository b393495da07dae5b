package logging

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// reader takes one line for each value in its channel, and fails the write with that value.
type reader struct {
	turns chan error
	got   []string
}

func (r *reader) Write(line []byte) (int, error) {
	if err := <-r.turns; err != nil {
		return 0, err
	}
	r.got = append(r.got, string(line))
	return len(line), nil
}

// rig is a queue with room for four lines of one byte.
type rig struct {
	*queue
	reader
	t *testing.T
}

func inRig(t *testing.T, scenario func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, reader: reader{turns: make(chan error)}}
		r.queue = newQueue(&r.reader, 4, new(atomic.Uint64), func(lines uint64) []byte { return fmt.Append(nil, lines) })
		scenario(r)
		close(r.turns)
		r.close(time.Now().Add(time.Hour))
	})
}

// log writes each letter as a line, all from one buffer.
func (r *rig) log(letters string) {
	line := make([]byte, 1)
	for i := range len(letters) {
		line[0] = letters[i]
		_, _ = r.queue.Write(line) // never fails
	}
}

func (r *rig) read(lines int) {
	for range lines {
		r.turns <- nil
	}
	synctest.Wait()
}

func (r *rig) want(lines string, dropped uint64) {
	r.t.Helper()
	if !slices.Equal(r.got, strings.Fields(lines)) || r.dropped.Load() != dropped {
		r.t.Errorf("got %q with %d dropped, want %q with %d", r.got, r.dropped.Load(), lines, dropped)
	}
}

func TestAGapIsReportedThoughNothingFollows(t *testing.T) {
	inRig(t, func(r *rig) {
		r.log("abcdefg")
		r.read(5)
		r.want("a b c d 3", 3)
	})
}

func TestAGapLastsUntilTheQueueIsHalfEmpty(t *testing.T) {
	inRig(t, func(r *rig) {
		r.log("abcde")
		r.read(1)
		r.log("f")
		r.read(1)
		r.log("gh")
		r.read(5)
		r.want("a b c d 2 g h", 2)
	})
}

func TestAFailedWriteIsAGap(t *testing.T) {
	inRig(t, func(r *rig) {
		r.log("abc")
		for range 3 { // a, the report of that, and b
			r.turns <- io.ErrShortWrite
		}
		r.read(2)
		r.want("2 c", 2)
	})
}

func TestCloseWaitsForASlowReader(t *testing.T) {
	inRig(t, func(r *rig) {
		r.log("a")
		time.AfterFunc(exitPatience/2, func() { r.turns <- nil })
		r.close(time.Now().Add(exitPatience))
		r.want("a", 0)
	})
}

func TestCloseGivesUpOnAStuckReader(t *testing.T) {
	inRig(t, func(r *rig) {
		r.log("a")
		deadline := time.Now().Add(exitPatience)
		r.close(deadline)
		if now := time.Now(); !now.Equal(deadline) {
			t.Errorf("it returned at %v, want %v", now, deadline)
		}
	})
}
