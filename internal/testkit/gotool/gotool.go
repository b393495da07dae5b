// Package gotool runs the go command from a test, in a way that Go's test cache can follow.
package gotool

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Command returns a go command, and makes the test's cached result depend on every file of the module.
//
// The cache knows only of the files that the test's own process opens. Without this, a pass would
// outlive a change to what the command reads.
func Command(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	goMod, err := exec.CommandContext(t.Context(), "go", "env", "GOMOD").Output()
	if err != nil {
		t.Fatalf("go env GOMOD: %v", err)
	}
	root := filepath.Dir(strings.TrimSpace(string(goMod)))
	if err := listFolders(root); err != nil {
		t.Fatal(err)
	}
	return exec.CommandContext(t.Context(), "go", args...)
}

// Build writes the program of a package, or of some files, to path.
func Build(t testing.TB, path string, sources ...string) {
	t.Helper()
	args := append([]string{"build", "-buildvcs=false", "-o", path}, sources...)
	if output, err := Command(t, args...).CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, output)
	}
}

// listFolders is done for its effect: the cache notes the name, size and time of each entry of a listed folder.
func listFolders(root string) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if os.IsNotExist(err) {
			return nil // a build has removed it meanwhile
		}
		if err != nil {
			return err
		}
		if path != root && entry.IsDir() && holdsNoSource(entry.Name()) {
			return fs.SkipDir
		}
		return nil
	})
}

func holdsNoSource(folder string) bool {
	return strings.HasPrefix(folder, ".") || folder == "node_modules" || folder == "build"
}
