//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// The programs that turns run.
const (
	today      = "tickrelay"
	release    = "release"
	players    = "players"
	floor      = "floor"
	enet       = "enet"
	nats       = "nats"
	natsServer = "nats-server"
)

const natsServerModule = "github.com/nats-io/nats-server/v2@v2.15.3"

func buildDir() string { return filepath.Join(*root, "build", "yardsticks") }

func pathOf(program string) string {
	if program == today {
		return filepath.Join(*root, "bin", today)
	}
	return filepath.Join(buildDir(), program)
}

// command prepares a program that ends with ctx, or with this process.
func command(ctx context.Context, program, flags string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, pathOf(program), strings.Fields(flags)...)
	cmd.Stderr = os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

// buildFor builds everything first, so that no compiler runs beside a turn.
func buildFor(rows []row) (err error) {
	if *root, err = filepath.Abs(*root); err != nil {
		return err
	}
	if err := os.MkdirAll(buildDir(), 0o755); err != nil {
		return err
	}
	needed := map[string]bool{}
	for _, r := range rows {
		for _, c := range r.contenders {
			for _, program := range c.programs {
				needed[program] = true
			}
		}
	}
	for program := range needed {
		if err := build(program); err != nil {
			return fmt.Errorf("build %s: %w", program, err)
		}
	}
	return nil
}

func build(program string) error {
	yardsticks := filepath.Join(*root, "loadtest", "yardsticks")
	out := pathOf(program)
	switch program {
	case today: // make has built it
		_, err := os.Stat(out)
		return err
	case release:
		return buildRelease(out)
	case players:
		return runTool(*root, "go", "build", "-o", out, "./loadtest/internal/players")
	case enet:
		return runTool(yardsticks, "gcc", "-O2", "-o", out, "enet/fanout.c", "-lenet")
	case natsServer:
		return runTool(yardsticks, "go", "install", natsServerModule)
	}
	return runTool(yardsticks, "go", "build", "-o", out, "./"+program)
}

// buildRelease builds the first release from git's history, as `make build` builds today's relay.
func buildRelease(out string) error {
	commit, err := firstRelease()
	if err != nil {
		return err
	}
	source := out + "-" + commit
	archive := source + ".tar"
	if err := runTool(*root, "git", "archive", "--output", archive, commit); err != nil {
		return fmt.Errorf("%w (if this clone is shallow, run: git fetch --unshallow)", err)
	}
	defer os.Remove(archive)
	if err := os.MkdirAll(source, 0o755); err != nil {
		return err
	}
	if err := runTool(source, "tar", "-xf", archive); err != nil {
		return err
	}
	return runTool(source, "go", "build", "-buildvcs=false", "-trimpath", "-o", out, "./cmd/tickrelay")
}

func firstRelease() (commit string, err error) {
	list, err := os.ReadFile(filepath.Join(*root, "testdata", "releases.txt"))
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(string(list)) {
		fields := strings.Fields(line)
		if len(fields) > 0 && !strings.HasPrefix(line, "#") {
			return fields[0], nil
		}
	}
	return "", errors.New("testdata/releases.txt names no release")
}

func runTool(dir, tool string, args ...string) error {
	cmd := exec.Command(tool, args...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), "CGO_ENABLED=0", "GOBIN="+buildDir())
	cmd.Stderr = os.Stderr
	return cmd.Run()
}
