package relay

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
)

func TestAKeyFileOfTheFirstVersionStillLoads(t *testing.T) {
	frozen, err := os.ReadFile("testdata/v1.key")
	wantNoError(t, err)
	fromWindows := append([]byte("\ufeff"), bytes.ReplaceAll(frozen, []byte("\n"), []byte("\r\n"))...)
	for _, text := range [][]byte{frozen, fromWindows} {
		path := filepath.Join(t.TempDir(), "key")
		wantNoError(t, os.WriteFile(path, text, 0o600))
		key, err := LoadKey(path)
		wantNoError(t, err)
		const public = "u56UYuSQksOEvdTTEgTilXR0izepse058Q-Bfcbf8wM"
		wantSame(t, "the relay's key", newWorld(t, 1, Config{Key: key}).server.PublicKey(), public)
		wantSame(t, "printed", fmt.Sprintf("%v %#v", key, *key), public+" "+public)
	}
}

func TestRelaysThatStartTogetherMakeOnePrivateKeyFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "key")
	var keys [8]*Key
	var errs [8]error
	var loading sync.WaitGroup
	for i := range keys {
		loading.Go(func() { keys[i], errs[i] = LoadKey(path) })
	}
	loading.Wait()
	for i, key := range keys {
		wantNoError(t, errs[i])
		wantSame(t, "key", key.Public(), keys[0].Public())
	}
	files, err := os.ReadDir(filepath.Dir(path))
	wantNoError(t, err)
	wantSame(t, "files", len(files), 1)
	info, err := os.Stat(path)
	wantNoError(t, err)
	if runtime.GOOS != "windows" {
		wantSame(t, "mode", info.Mode().Perm(), 0o600)
	}
}

func TestAnEmptyKeyIsRefused(t *testing.T) {
	if _, err := Listen(Config{Address: "127.0.0.1:0", Key: new(Key)}); err == nil || !strings.Contains(err.Error(), "Key is empty") {
		t.Errorf("got %v", err)
	}
}

func TestADamagedKeyFileIsRefusedAndKept(t *testing.T) {
	frozen, err := os.ReadFile("testdata/v1.key")
	wantNoError(t, err)
	good, private := string(frozen), strings.Fields(string(frozen))[1]
	for _, text := range []string{"", good[:40], strings.Replace(good, "v1", "v2", 1), strings.Replace(good, private[10:14], "AAAA", 1)} {
		path := filepath.Join(t.TempDir(), "key")
		wantNoError(t, os.WriteFile(path, []byte(text), 0o600))
		if _, err := LoadKey(path); err == nil || !strings.Contains(err.Error(), path) || strings.Contains(err.Error(), private[:10]) {
			t.Errorf("%q: got %v", text, err)
		}
		kept, err := os.ReadFile(path)
		wantNoError(t, err)
		wantSame(t, "the file", string(kept), text)
	}
	if _, err := LoadKey(filepath.Join(t.TempDir(), "missing", "key")); err == nil {
		t.Error("a key was made in a directory that does not exist")
	}
}
