package roomsfile

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, path string) *File {
	t.Helper()
	f, err := Open(path)
	must(t, err)
	t.Cleanup(f.Close)
	return f
}

func wantFiles(t *testing.T, f *File, want string) {
	t.Helper()
	entries, err := os.ReadDir(filepath.Dir(f.path))
	must(t, err)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
		if info, _ := entry.Info(); runtime.GOOS != "windows" && !entry.IsDir() && info.Mode().Perm() != private {
			t.Errorf("%s has the mode %v", entry.Name(), info.Mode())
		}
	}
	if got := strings.Join(names, " "); got != want {
		t.Errorf("the directory holds %q, want %q", got, want)
	}
}

func TestFileIsPrivateAndUsedOnce(t *testing.T) {
	path := filepath.Join(t.TempDir(), "r")
	must(t, os.WriteFile(path+".tmp", []byte("what a crash left"), 0o644))
	first := open(t, path)
	wantFiles(t, first, "r.lock")
	must(t, first.Write(sample()))
	first.Close()

	next := open(t, path)
	wantFiles(t, next, "r r.lock")
	got, err := next.Read()
	must(t, err)
	wantContents(t, got, sample())
	must(t, next.Remove())
	if got, err := next.Read(); got != nil || err != nil || next.Remove() == nil {
		t.Errorf("the file could be used again: %v, %v", got, err)
	}
}

func TestOneRelayHasThePathAtATime(t *testing.T) {
	path := filepath.Join(t.TempDir(), "r")
	first := open(t, path)
	if _, err := Open(path); !errors.Is(err, ErrInUse) {
		t.Errorf("got %v", err)
	}
	first.Close()
	open(t, path)
}

func TestPathsThatCannotWorkAreRefused(t *testing.T) {
	directory := t.TempDir()
	blocked := filepath.Join(directory, "blocked")
	must(t, os.MkdirAll(filepath.Join(blocked+".tmp", "full"), 0o700))
	for path, want := range map[string]string{
		directory: "not a regular file", filepath.Join(directory, "missing", "r"): "must exist", blocked: "writable",
	} {
		if _, err := Open(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", path, err)
		}
	}
}

func TestFailedWriteLeavesNothing(t *testing.T) {
	f := open(t, filepath.Join(t.TempDir(), "r"))
	must(t, os.Mkdir(f.path, 0o700))
	if f.Write(sample()) == nil {
		t.Error("a directory was replaced")
	}
	wantFiles(t, f, "r r.lock")
}

func TestTheNewestFilesAreKeptAside(t *testing.T) {
	f := open(t, filepath.Join(t.TempDir(), "r"))
	const files = maxKeptAside + 2
	for n := 1; n < files; n++ {
		must(t, os.WriteFile(f.path, []byte{byte(n)}, private))
		_, err := f.SetAside()
		must(t, err)
	}
	newest, err := f.WriteAside(sample())
	must(t, err)
	wantFiles(t, f, "r.lock r.unused.1 r.unused.2 r.unused.3")
	for n := 2; n <= maxKeptAside; n++ {
		if got, _ := os.ReadFile(fmt.Sprint(f.path, ".unused.", n)); int(got[0]) != files+1-n {
			t.Errorf("number %d is file %d", n, got[0])
		}
	}
	must(t, os.Rename(newest, f.path))
	got, err := f.Read()
	must(t, err)
	wantContents(t, got, sample())
}
