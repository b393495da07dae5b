// Package roomsfile keeps the snapshots of a relay's rooms on disk, from its stop to its next start.
// It does not look inside them.
package roomsfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

const (
	// maxKeptAside bounds the disk that files which could not be used take.
	maxKeptAside = 3
	// private is the mode of every file here: they hold what players sent, and perhaps the relay's key.
	private = 0o600
)

// ErrInUse says that another relay has the path.
var ErrInUse = errors.New("another relay is using it (give each relay a path of its own)")

// File is the right to a path, which one relay has at a time. It is not safe for concurrent use.
type File struct {
	path string
	lock *os.File
}

// Open takes the path, and checks that it can be written. It leaves alone any file that is there.
func Open(path string) (*File, error) {
	path, err := filepath.Abs(path) // the program may change its directory
	if err != nil {
		return nil, err
	}
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file (name a file, and no directory, link or device)")
	}
	// The lock has a file of its own, which stays: one that is replaced or removed would lock nobody out.
	lock, err := os.OpenFile(path+".lock", os.O_RDWR|os.O_CREATE, private)
	if err != nil {
		return nil, notWritable(err)
	}
	f := &File{path: path, lock: lock}
	if err := f.take(); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

func (f *File) take() error {
	if err := tryLock(f.lock); err != nil {
		return err
	}
	probe, err := f.createDraft()
	if err == nil {
		err = errors.Join(probe.Close(), os.Remove(probe.Name()))
	}
	if err != nil {
		return notWritable(err)
	}
	return nil
}

func notWritable(err error) error {
	return fmt.Errorf("its directory must exist, and be writable: %w", err)
}

// Close gives up the path.
func (f *File) Close() {
	_ = f.lock.Close() // nothing was written to it
}

// Read returns the contents, or nil if there is no file. They must not be used before [File.Remove] has succeeded.
func (f *File) Read() (*Contents, error) {
	file, err := os.Open(f.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	return decode(file, info.Size())
}

// Remove returns nil only if this call has removed the file, and no loss of power can bring it back.
func (f *File) Remove() error {
	if err := os.Remove(f.path); err != nil {
		return err
	}
	return f.syncDirectory()
}

// Write returns nil once the whole file would survive a loss of power. After an error no part of it is left.
func (f *File) Write(contents *Contents) error { return f.write(contents, f.path) }

func (f *File) write(contents *Contents, path string) error {
	draft, err := f.createDraft()
	if err != nil {
		return err
	}
	if err = contents.encode(draft); err == nil {
		err = draft.Sync()
	}
	if err = errors.Join(err, draft.Close()); err == nil {
		err = os.Rename(draft.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(draft.Name()))
	}
	if err := f.syncDirectory(); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

// createDraft replaces any that a crash has left.
func (f *File) createDraft() (*os.File, error) {
	name := f.path + ".tmp"
	if err := os.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, private)
}

// SetAside renames the file to where no relay looks, and returns that path.
func (f *File) SetAside() (string, error) {
	return f.keepAside(func(aside string) error { return os.Rename(f.path, aside) })
}

// WriteAside writes a file there.
func (f *File) WriteAside(contents *Contents) (string, error) {
	return f.keepAside(func(aside string) error { return f.write(contents, aside) })
}

// keepAside has put fill PATH.unused.1. Earlier ones move up a number, and the oldest goes.
func (f *File) keepAside(put func(aside string) error) (string, error) {
	numbered := func(n int) string { return fmt.Sprintf("%s.unused.%d", f.path, n) }
	for n := maxKeptAside; n > 1; n-- {
		if err := os.Rename(numbered(n-1), numbered(n)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
	}
	if err := put(numbered(1)); err != nil {
		return "", err
	}
	return numbered(1), nil
}

func (f *File) syncDirectory() error { return syncDirectory(filepath.Dir(f.path)) }
