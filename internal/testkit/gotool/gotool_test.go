package gotool

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// buildingTest imports nothing of the package that it builds.
const buildingTest = `package gotool

import "testing"

func TestBuild(t *testing.T) {
	if output, err := Command(t, "build", "../deep/built").CombinedOutput(); err != nil {
		t.Fatalf("%s", output)
	}
}
`

func writeFile(t *testing.T, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestACachedPassEndsWithAChangeThatOnlyTheCommandSees(t *testing.T) {
	source, err := os.ReadFile("gotool.go")
	if err != nil {
		t.Fatal(err)
	}
	module := t.TempDir()
	built := filepath.Join(module, "deep/built/built.go")
	writeFile(t, built, "package built\n")
	writeFile(t, filepath.Join(module, "go.mod"), "module example.com/cached\n\ngo 1.26\n")
	writeFile(t, filepath.Join(module, "gotool/gotool.go"), string(source))
	writeFile(t, filepath.Join(module, "gotool/gotool_test.go"), buildingTest)
	goTest := func() string {
		command := exec.CommandContext(t.Context(), "go", "test", "./gotool")
		command.Dir = module
		command.Env = append(os.Environ(), "GOFLAGS=")
		output, _ := command.CombinedOutput() // the output tells
		return string(output)
	}

	// Go keeps no result while a file that the test opened is very new.
	deadline := time.Now().Add(time.Minute)
	for output := goTest(); !strings.Contains(output, "(cached)"); output = goTest() {
		if !strings.HasPrefix(output, "ok") || time.Now().After(deadline) {
			t.Fatalf("want a cached pass, got %s", output)
		}
	}
	writeFile(t, built, "package built\n\nvar _ = missing\n")
	if output := goTest(); !strings.Contains(output, "undefined: missing") {
		t.Errorf("after the change: %s", output)
	}
}
