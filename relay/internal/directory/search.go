package directory

import (
	"slices"
	"strings"

	"github.com/tickrelay/tickrelay/codec"
)

// search answers listings and quick matches among this relay's rooms. It belongs to the directory's lock,
// and reads each room's facts from [Entry.listed].
type search struct {
	games map[string][]*Entry // sorted by name
}

// update takes every change of a room's facts. before is nil for a new room, and after for one that has closed.
func (s *search) update(e *Entry, before, after *Facts) {
	switch {
	case before == nil:
		if s.games == nil {
			s.games = map[string][]*Entry{}
		}
		s.games[e.Game] = slices.Insert(s.games[e.Game], s.position(e.Game, e.Name), e)
	case after == nil:
		i := s.position(e.Game, e.Name)
		s.games[e.Game] = slices.Delete(s.games[e.Game], i, i+1)
		if len(s.games[e.Game]) == 0 {
			delete(s.games, e.Game)
		}
	}
}

func (s *search) position(game, name string) int {
	i, _ := slices.BinarySearchFunc(s.games[game], name, func(e *Entry, name string) int { return strings.Compare(e.Name, name) })
	return i
}

// match returns the fullest room that fits, so that games start sooner, or nil.
func (s *search) match(a *Applicant) (best *Entry) {
	for _, e := range s.games[a.Game] {
		fuller := best == nil || e.listed.Info.Members > best.listed.Info.Members
		if fuller && e.suits(a) {
			best = e
		}
	}
	return best
}

// list returns the page of rooms after the request's cursor.
func (s *search) list(who *Identity, request *codec.Control) Page {
	page := newPage(request)
	first := s.position(who.Game, request.Cursor+"\x00")
	for _, e := range s.games[who.Game][first:] {
		if e.visibleTo(who, request.Filter) && !page.add(e.listed.Info) {
			break
		}
	}
	return page
}

// suits reports whether a quick match may choose the room.
func (e *Entry) suits(a *Applicant) bool {
	return e != a.Seated && a.wants(&e.listed.Info) && e.visibleTo(&a.Identity, a.Request.Filter) && !e.listed.bars(a)
}

func (e *Entry) visibleTo(who *Identity, filter codec.Properties) bool {
	info := &e.listed.Info
	return !info.Hidden && e.takesVersion(who.Version) && info.Properties.Matches(filter) && who.MayEnter(e.Name) && e.Held()
}

// wants reports whether a room is open to a quick match, and of the size that it asks for.
func (a *Applicant) wants(info *codec.RoomInfo) bool {
	options := a.Request.Options
	rightSize := options == nil || options.Capacity == 0 || options.Capacity == info.Capacity
	return rightSize && info.Members < info.Capacity && !info.Locked && !info.HasPassword
}
