// Package index finds the rooms for a listing or a quick match without looking at those that do not fit.
//
// Rooms lie in the order of game and name, in blocks of up to 64. Whatever a search can ask for is a
// term: a version, a property, a number of members. A term's posting says which rooms have it, in one word
// of bits for each block where any does. A search intersects postings in the order of the names, and
// stops when it has enough. It skips every block that lacks one of its terms. At worst, when each term is
// in every block and no room has them all, it reads a few words for each block.
package index

import (
	"iter"
	"reflect"
	"slices"

	"github.com/tickrelay/tickrelay/codec"
)

// Room is what the index is told of a room. It keeps the properties, which must be replaced and never changed.
type Room struct {
	Game       string
	Version    string
	AnyVersion bool   // clients of every version may enter
	Holder     string // the node that has it, if that matters to a [Query]
	Info       codec.RoomInfo
}

// Query says which rooms a client looks for.
type Query struct {
	Game, Version string
	// Filter holds the properties that a room must have. An empty value asks that the key is not set.
	Filter codec.Properties
	// Allowed holds names, and prefixes that end in "*". Nil allows every room.
	Allowed []string
	// NotHeldBy leaves out the rooms of these holders.
	NotHeldBy []string
}

// Index holds a value for each room that is not hidden. Searches may run at the same time as each other,
// but not as a change.
type Index[T any] struct {
	order    order
	postings postings
	// fullness holds each number of members that an open room has, in ascending order.
	fullness []int
}

// entry is a room in the index.
type entry struct {
	roomKey
	traits
	properties codec.Properties
	value      any

	block *block
	bit   uint8 // its place in the block's words
}

// traits are what a search asks of a room, besides its name and properties.
type traits struct {
	version, holder   string
	members, capacity int
	anyVersion        bool
	open              bool // to a quick match
}

func traitsOf(room *Room) traits {
	info := &room.Info
	return traits{
		version: room.Version, anyVersion: room.AnyVersion, holder: room.Holder,
		members: info.Members, capacity: info.Capacity,
		open: info.Members < info.Capacity && !info.Locked && !info.HasPassword,
	}
}

// New returns an empty index.
func New[T any]() *Index[T] { return &Index[T]{postings: newPostings()} }

// Put adds a room, or updates the one of that game and name. It touches only the terms that have changed.
func (x *Index[T]) Put(room Room, value T) {
	if room.Info.Hidden {
		x.Remove(room.Game, room.Info.Name)
		return
	}
	key := roomKey{room.Game, room.Info.Name}
	e := x.order.find(key)
	if e == nil {
		e = &entry{roomKey: key, traits: traitsOf(&room), properties: room.Info.Properties, value: value}
		x.order.insert(e, &x.postings)
		x.noteFullness(e.members)
		return
	}
	e.value = value
	x.setTraits(e, traitsOf(&room))
	x.setProperties(e, room.Info.Properties)
}

// Remove forgets a room, if the index has it.
func (x *Index[T]) Remove(game, name string) {
	if e := x.order.find(roomKey{game, name}); e != nil {
		x.order.remove(e, &x.postings)
		x.noteFullness(e.members)
	}
}

func (x *Index[T]) setTraits(e *entry, changed traits) {
	before := e.traits
	if changed == before {
		return
	}
	x.postings.changeTraits(e, changed)
	e.traits = changed
	x.noteFullness(before.members)
	x.noteFullness(changed.members)
}

func (x *Index[T]) setProperties(e *entry, changed codec.Properties) {
	sameMap := reflect.ValueOf(changed).UnsafePointer() == reflect.ValueOf(e.properties).UnsafePointer()
	if !sameMap {
		x.postings.changeProperties(e, changed)
		e.properties = changed
	}
}

// noteFullness brings x.fullness up to date for one number of members.
func (x *Index[T]) noteFullness(members int) {
	occurs := x.postings.has(openWithTerm(members))
	i, noted := slices.BinarySearch(x.fullness, members)
	switch {
	case occurs && !noted:
		x.fullness = slices.Insert(x.fullness, i, members)
	case noted && !occurs:
		x.fullness = slices.Delete(x.fullness, i, i+1)
	}
}

// List yields the rooms that fit the query and whose names come after the cursor, in the order of their names.
func (x *Index[T]) List(q Query, cursor string) iter.Seq[T] {
	return func(yield func(T) bool) {
		s := newSearch(&x.order, &x.postings, &q, cursor)
		for e := range s.rooms() {
			if !yield(e.value.(T)) {
				return
			}
		}
	}
}

// Match returns the fullest room that fits the query, has a free seat, and has neither a lock nor a
// password; among equals, the first by name. A capacity of 0 stands for any. admits has the last word, and is
// asked about one room after another, so it should refuse few.
func (x *Index[T]) Match(q Query, capacity int, admits func(T) bool) (value T, found bool) {
	s := newSearch(&x.order, &x.postings, &q, "")
	if capacity != 0 {
		s.require(x.postings.of(capacityTerm(capacity)))
	}
	firstWith := func(t term) *entry {
		for e := range s.roomsWith(x.postings.of(t)) {
			if admits(e.value.(T)) {
				return e
			}
		}
		return nil
	}
	// One pass over all open rooms spares a pass for each number of members where nothing fits.
	best := firstWith(openTerm)
	if best == nil {
		return value, false
	}
	for _, members := range slices.Backward(x.fullness) {
		if members <= best.members {
			break
		}
		if fuller := firstWith(openWithTerm(members)); fuller != nil {
			best = fuller
		}
	}
	return best.value.(T), true
}
