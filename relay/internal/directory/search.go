package directory

import (
	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay/internal/directory/index"
)

// search answers listings and quick matches among this relay's rooms. It belongs to the directory's lock.
type search struct{ rooms *index.Index[*Entry] }

func newSearch() search { return search{index.New[*Entry]()} }

// update takes every change of a room's facts, which are nil once it has closed.
func (s search) update(e *Entry, facts *Facts) {
	if facts == nil {
		s.rooms.Remove(e.Game, e.Name)
		return
	}
	s.rooms.Put(index.Room{Game: e.Game, Version: e.Version, AnyVersion: e.takesAnyVersion(), Info: facts.Info}, e)
}

// match returns the fullest room that fits, so that games start sooner, or nil.
func (s search) match(a *Applicant) *Entry {
	admits := func(e *Entry) bool { return e != a.Seated && e.Held() && !e.listed.bars(a) }
	best, _ := s.rooms.Match(a.query(a.Request), a.wantedCapacity(), admits)
	return best
}

// list returns the page of rooms after the request's cursor.
func (s search) list(who *Identity, request *codec.Control) Page {
	page := newPage(request)
	for e := range s.rooms.List(who.query(request), request.Cursor) {
		if e.Held() && !page.add(e.listed.Info) {
			break
		}
	}
	return page
}

func (who *Identity) query(request *codec.Control) index.Query {
	return index.Query{Game: who.Game, Version: who.Version, Allowed: who.Rooms, Filter: request.Filter}
}

// wantedCapacity returns the size of room that a quick match asks for, or 0 for any.
func (a *Applicant) wantedCapacity() int {
	if a.Request.Options == nil {
		return 0
	}
	return a.Request.Options.Capacity
}
