package main

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/tickrelay/tickrelay/relay"
)

const asToolVariable = "RUN_TEST_BINARY_AS_TICKRELAY"

// The test binary stands in for tickrelay.
func init() {
	if os.Getenv(asToolVariable) != "" {
		main()
		os.Exit(0)
	}
}

// toolRun is a run of tickrelay.
type toolRun struct {
	*exec.Cmd
	out, log bytes.Buffer
}

func newToolRun(t *testing.T, args ...string) *toolRun {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	run := &toolRun{Cmd: exec.CommandContext(ctx, os.Args[0], args...)}
	run.Env, run.Stdout, run.Stderr = append(os.Environ(), asToolVariable+"=1"), &run.out, &run.log
	return run
}

func (r *toolRun) begin(t *testing.T) *toolRun {
	t.Helper()
	if err := r.Start(); err != nil {
		t.Fatal(err)
	}
	return r
}

func (r *toolRun) wantExit(t *testing.T, status int) *toolRun {
	t.Helper()
	if err := r.Wait(); r.ProcessState.ExitCode() != status {
		t.Fatalf("%v: %v, want exit status %d\n%.2000s%.2000s", r.Args[1:], err, status, &r.out, &r.log)
	}
	return r
}

func startToolRelay(t *testing.T, config relay.Config) *relay.Server {
	t.Helper()
	config.Address = "127.0.0.1:0"
	server, err := relay.Listen(config)
	if err != nil {
		t.Fatal(err)
	}
	go func() { _ = server.Serve(t.Context()) }() // the tools would report its failure
	t.Cleanup(server.Close)
	return server
}
