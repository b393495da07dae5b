package relay

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/crypto/curve25519"

	"github.com/tickrelay/tickrelay/internal/player"
	"github.com/tickrelay/tickrelay/internal/session"
)

const keyFileLabel = "tickrelay-key-v1"

// Key is a relay's private X25519 key. Clients pin its public half.
type Key struct {
	private [session.KeySize]byte
}

// NewKey returns a random key.
func NewKey() *Key {
	var k Key
	_, _ = rand.Read(k.private[:]) // never fails
	return &k
}

// Public returns the public key, as it stands in tickrelay://KEY@host:port.
func (k *Key) Public() string {
	public, _ := curve25519.X25519(k.private[:], curve25519.Basepoint) // fails only for other points
	return player.FormatKey([session.KeySize]byte(public))
}

// String returns the public key, so that logging a Key leaks nothing.
func (k Key) String() string { return k.Public() }

// GoString does the same for %#v.
func (k Key) GoString() string { return k.Public() }

// LoadKey reads a key file, or creates it with a new key and mode 0600 if there is none. It never
// overwrites a file, and a crash leaves either a whole file or none.
func LoadKey(path string) (*Key, error) {
	key, err := readKey(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return key, err
	}
	if err = createKey(path); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("create key file %s: %w", path, err)
	}
	return readKey(path)
}

// readKey reads the label, the private key and the public key, which shows whether the private one is intact.
func readKey(path string) (*Key, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("read key file: %w", err)
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(file, 4096))
	if err != nil {
		return nil, fmt.Errorf("read key file: %w", err)
	}
	if fields := strings.Fields(strings.TrimPrefix(string(text), "\ufeff")); len(fields) == 3 && fields[0] == keyFileLabel {
		private, err := player.ParseKey(fields[1])
		if key := (&Key{private}); err == nil && key.Public() == fields[2] {
			return key, nil
		}
	}
	return nil, fmt.Errorf("key file %s is damaged or not a relay key (restore it, or remove it to make a new key, which pinned clients will refuse)", path)
}

func createKey(path string) error {
	file, err := os.CreateTemp(filepath.Dir(path), ".tickrelay-key-*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	key := NewKey()
	_, err = fmt.Fprintf(file, "%s\n%s\n%s\n", keyFileLabel, player.FormatKey(key.private), key.Public())
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	// A link, unlike a rename, fails if another process has made the file meanwhile.
	if err = os.Link(file.Name(), path); err == nil || errors.Is(err, fs.ErrExist) {
		return err
	}
	if _, err = os.Lstat(path); err == nil {
		return fs.ErrExist
	}
	return os.Rename(file.Name(), path) // the file system has no links
}
