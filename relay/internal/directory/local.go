package directory

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tickrelay/tickrelay/codec"
)

// Config is what a directory must know of its relay.
type Config struct {
	MaxRooms              int
	MaxSessionsPerAddress int
	Clock                 func() time.Duration
	Random                io.Reader
	// No room is created while either reports true.
	Draining, Overloaded func() bool
}

type roomName struct{ game, name string }

// Local is the directory of one relay's own rooms. It is safe for concurrent use.
type Local struct {
	config  Config
	changes changeList

	mu       sync.Mutex // taken through lock
	byName   map[roomName]*Entry
	byCode   map[string]*Entry
	search   search
	guesses  guesses
	creators creators
}

// NewLocal returns an empty directory.
func NewLocal(config Config) *Local {
	return &Local{config: config, byName: map[roomName]*Entry{}, byCode: map[string]*Entry{}, search: newSearch()}
}

// lock takes the lock, and catches up with what the rooms have changed.
func (d *Local) lock() {
	d.mu.Lock()
	for c := d.changes.take(); c != nil; c = c.older {
		d.refresh(c.entry)
	}
}

func (d *Local) refresh(e *Entry) {
	switch facts := e.Facts(); {
	case e.listed == nil || e.listed == facts:
	case facts.Closed:
		d.unlist(e)
	default:
		d.setListed(e, facts)
	}
}

// setListed is the one place where what a search can see of a room changes. Nil takes the room out.
func (d *Local) setListed(e *Entry, facts *Facts) {
	e.listed = facts
	d.search.update(e, facts)
}

func (d *Local) list(e *Entry) {
	facts := e.Facts()
	d.byName[roomName{e.Game, e.Name}] = e
	d.byCode[facts.Info.Code] = e
	d.setListed(e, facts)
}

func (d *Local) unlist(e *Entry) {
	delete(d.byName, roomName{e.Game, e.Name})
	delete(d.byCode, e.listed.Info.Code)
	d.setListed(e, nil)
	d.creators.remove(e.creator)
	if e.claim != nil {
		e.claim.Release()
	}
}

// Tidy catches up with the rooms, so that one that has closed holds neither memory nor a cluster's claim.
func (d *Local) Tidy() {
	d.lock()
	defer d.mu.Unlock()
}

// ForgetGuesses drops the addresses whose wrong guesses are paid for.
func (d *Local) ForgetGuesses() {
	d.lock()
	defer d.mu.Unlock()
	d.guesses.forget(d.config.Clock())
}

// Count returns the number of open rooms.
func (d *Local) Count() int {
	d.lock()
	defer d.mu.Unlock()
	return len(d.byCode)
}

// Named returns the open room of that game and name, or nil.
func (d *Local) Named(game, name string) *Entry {
	d.lock()
	defer d.mu.Unlock()
	return d.byName[roomName{game, name}]
}

// All returns every open room, by game and name.
func (d *Local) All() []*Entry {
	entries := d.unsorted()
	slices.SortFunc(entries, func(a, b *Entry) int { return cmp.Or(strings.Compare(a.Game, b.Game), strings.Compare(a.Name, b.Name)) })
	return entries
}

func (d *Local) unsorted() []*Entry {
	d.lock()
	defer d.mu.Unlock()
	return slices.Collect(maps.Values(d.byCode))
}

// Deserted reports whether no seat is taken.
func (d *Local) Deserted() bool {
	d.lock()
	defer d.mu.Unlock()
	for _, e := range d.byCode {
		if e.listed.Info.Members > 0 {
			return false
		}
	}
	return true
}

// Remote implements [Directory].
func (d *Local) Remote() bool { return false }

// Reserve implements [Directory].
func (d *Local) Reserve(_ context.Context, a *Applicant) (*Entry, error) {
	d.lock()
	defer d.mu.Unlock()
	entry, err := d.reserve(a)
	if errors.Is(err, errUnknownCode) {
		d.guesses.fail(d.config.Clock(), a.Prefix)
	}
	return entry, err
}

// Place implements [Directory].
func (d *Local) Place(context.Context, *Applicant, string, int) error { return d.checkCreating() }

func (d *Local) checkCreating() error {
	switch {
	case d.config.Draining():
		return errDraining
	case d.config.Overloaded():
		return errOverloaded
	}
	return nil
}

// Open implements [Directory].
func (d *Local) Open(_ context.Context, e *Entry, a *Applicant) (*Entry, error) {
	d.lock()
	defer d.mu.Unlock()
	if a != nil {
		if other, err := d.reserve(a); other != nil || err != nil {
			return other, err
		}
	}
	if err := d.checkNew(e); err != nil {
		return nil, err
	}
	if a != nil {
		e.creator = creator{a.Session, a.Prefix}
		if err := d.creators.add(e.creator, d.config.MaxSessionsPerAddress); err != nil {
			return nil, err
		}
		e.Change(func(f *Facts) { f.Info.Members++ })
	}
	for e.Facts().Info.Code == "" || d.byCode[e.Facts().Info.Code] != nil {
		e.setCode(NewCode(d.config.Random))
	}
	e.Room.Open()
	d.list(e)
	return e, nil
}

func (d *Local) checkNew(e *Entry) error {
	if d.byName[roomName{e.Game, e.Name}] != nil {
		return errRoomExists
	}
	if err := d.checkCreating(); err != nil {
		return err
	}
	if len(d.byCode) >= d.config.MaxRooms {
		return codec.RoomLimit.With("the relay has its limit of %d rooms", d.config.MaxRooms)
	}
	return nil
}

// List implements [Directory].
func (d *Local) List(who *Identity, request *codec.Control) (Page, error) {
	d.lock()
	defer d.mu.Unlock()
	return d.search.list(who, request), nil
}
