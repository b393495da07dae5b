// Package keygen is `tickrelay keygen`, which writes key files.
package keygen

import (
	"errors"
	"fmt"
	"os"

	"github.com/tickrelay/tickrelay/relay"
	"github.com/tickrelay/tickrelay/relay/auth"
)

// Command holds the flags and arguments.
type Command struct {
	File string `arg:"" help:"File to create. An existing one is never replaced."`
	Type string `enum:"eddsa,hs256,relay" default:"eddsa" help:"eddsa: a key for tokens, with its public half in FILE.pub. hs256: a shared secret for tokens. relay: a key for serve --key-file."`
}

// Run writes the files, and prints what each is for.
func (c *Command) Run() error {
	if _, err := os.Lstat(c.File); err == nil {
		return fmt.Errorf("%s exists (remove it, or choose another name)", c.File)
	}
	if c.Type == "relay" {
		key, err := relay.LoadKey(c.File)
		if err == nil {
			fmt.Printf("%s is for serve --key-file\nkey %s\n", c.File, key.Public())
		}
		return err
	}
	private, public, err := auth.GenerateKey(map[string]auth.Algorithm{"eddsa": auth.EdDSA, "hs256": auth.HS256}[c.Type])
	if err != nil {
		return err
	}
	if err := writeNewFile(c.File, private, 0o600); err != nil {
		return err
	}
	forRelay := c.File
	if public != nil {
		forRelay += ".pub"
		if err := writeNewFile(forRelay, public, 0o644); err != nil {
			return errors.Join(err, os.Remove(c.File))
		}
	}
	fmt.Printf("%s signs tokens: keep it secret\n%s is for serve --token-key\n", c.File, forRelay)
	return nil
}

func writeNewFile(path string, data []byte, mode os.FileMode) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}
