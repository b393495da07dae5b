// Package record lets tests check that what users rely on only grows: the Go API, flags, routes and metrics.
package record

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "add what is new to the records")

// Check compares the current lines with those in the file. With -update it records additions, but never a removal.
func Check(t testing.TB, path string, current []string) {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	recorded := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
	current = slices.Compact(slices.Sorted(slices.Values(current)))
	for _, line := range recorded {
		if !slices.Contains(current, line) {
			t.Errorf("removed or changed, which breaks those who use it: %s", line)
		}
	}
	if *update && !t.Failed() {
		if err := os.WriteFile(path, []byte(strings.Join(current, "\n")+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		return
	}
	for _, line := range current {
		if !slices.Contains(recorded, line) {
			t.Errorf("new; if it is meant to stay for good, run `make api`: %s", line)
		}
	}
}
