package main

import (
	"bufio"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tickrelay/tickrelay/client"
	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/testkit/gotool"
)

func TestSignInFromKeygenToJoin(t *testing.T) {
	dir := t.TempDir()
	binary := filepath.Join(dir, "tickrelay.exe")
	gotool.Build(t, binary, ".")
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	command := func(line string) *exec.Cmd {
		cmd := exec.CommandContext(ctx, binary, strings.Fields(line)...)
		cmd.Dir = dir
		return cmd
	}
	run := func(line string, status int, says string) string {
		t.Helper()
		cmd := command(line)
		output, _ := cmd.CombinedOutput() // the status tells
		if cmd.ProcessState.ExitCode() != status || !strings.Contains(string(output), says) {
			t.Fatalf("%s: status %d and %q, want %d and %q", line, cmd.ProcessState.ExitCode(), output, status, says)
		}
		return strings.TrimSpace(string(output))
	}
	run("keygen ed", 0, "ed.pub")
	run("keygen --type hs256 hs", 0, "hs")
	_, relayKey, _ := strings.Cut(run("keygen --type relay id", 0, "--key-file"), "\nkey ")
	run("keygen ed", 1, "exists")
	run("keygen --type rsa other", 2, "eddsa")
	run("token --key ed.pub --user ann", 2, "public key cannot sign")
	run("token --key ed --user ann --ttl 0s", 2, "--ttl")
	run("serve --check-config --token-key id", 2, "--token-key")
	run("serve --check-config --token-audience game", 2, "needs --token-key")
	run("serve --check-config --token-jwks https://provider.example/keys", 2, "--token-issuer")
	run("serve --check-config --token-jwks ed.pub --token-issuer me", 2, "--token-jwks: ed.pub: a key set is a JSON object")
	run("serve --check-config --token-jwks https://provider.example/keys?key=hush --token-issuer me", 0, `"https://provider.example/keys?…"`)
	if err := os.Remove(filepath.Join(dir, "ed")); err != nil {
		t.Fatal(err)
	}
	run("keygen ed", 1, "ed.pub") // and leaves no private key that its neighbour does not match
	run("token --key ed --user ann", 2, "--key")
	run("keygen new", 0, "new.pub")

	serve := command("serve --listen 127.0.0.1:0 --key-file id --token-key ed.pub --token-key new.pub --token-key hs")
	stdout, err := serve.StdoutPipe()
	if err == nil {
		err = serve.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	defer func() { cancel(); _ = serve.Wait() }()
	address, found := "", false
	for lines := bufio.NewScanner(stdout); !found && lines.Scan(); {
		address, found = strings.CutPrefix(lines.Text(), "address ")
	}
	if !strings.HasPrefix(address, "tickrelay://"+relayKey+"@") {
		t.Fatalf("the relay is at %q, and its key is %q", address, relayKey)
	}
	for flags, want := range map[string]error{
		"--key new": nil, "--key hs --room a --room lobby": nil,
		"--key new --room other": codec.Unauthorized, "--key hs --audience shop": codec.Unauthorized,
	} {
		c, err := client.Connect(address, client.Config{Token: run("token --user ann "+flags, 0, "")})
		if err != nil {
			t.Fatal(err)
		}
		if err := c.Join(client.JoinRequest{Room: "lobby"}).Wait(ctx); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", flags, err, want)
		}
		_ = c.Close() // it sent nothing
	}
}
