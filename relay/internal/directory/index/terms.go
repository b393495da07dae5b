package index

import (
	"slices"

	"github.com/tickrelay/tickrelay/codec"
)

// term is one thing that a room may have, and a search may ask for.
type term struct {
	kind        termKind
	number      int
	text, value string
}

type termKind int

const (
	ofVersion termKind = iota
	ofAnyVersion
	ofHolder
	ofCapacity
	isOpen
	isOpenWithMembers
	hasKey
	hasValue
)

var (
	anyVersionTerm = term{kind: ofAnyVersion}
	openTerm       = term{kind: isOpen}
)

func versionTerm(version string) term  { return term{kind: ofVersion, text: version} }
func holderTerm(holder string) term    { return term{kind: ofHolder, text: holder} }
func capacityTerm(capacity int) term   { return term{kind: ofCapacity, number: capacity} }
func openWithTerm(members int) term    { return term{kind: isOpenWithMembers, number: members} }
func keyTerm(key string) term          { return term{kind: hasKey, text: key} }
func valueTerm(key, value string) term { return term{kind: hasValue, text: key, value: value} }

// maxTraitTerms is the most that appendTerms appends.
const maxTraitTerms = 5

func (t *traits) appendTerms(terms []term) []term {
	if t.anyVersion {
		terms = append(terms, anyVersionTerm)
	} else {
		terms = append(terms, versionTerm(t.version))
	}
	if t.holder != "" {
		terms = append(terms, holderTerm(t.holder))
	}
	if t.open {
		terms = append(terms, openTerm, openWithTerm(t.members), capacityTerm(t.capacity))
	}
	return terms
}

func (p *postings) addRoom(e *entry) {
	for _, t := range e.appendTerms(make([]term, 0, maxTraitTerms)) {
		p.add(t, e)
	}
	for key, value := range e.properties {
		p.addProperty(e, key, value)
	}
}

func (p *postings) removeRoom(e *entry) {
	for _, t := range e.appendTerms(make([]term, 0, maxTraitTerms)) {
		p.remove(t, e)
	}
	for key, value := range e.properties {
		p.removeProperty(e, key, value)
	}
}

// changeTraits posts the difference between the room's traits and new ones.
func (p *postings) changeTraits(e *entry, changed traits) {
	before := e.appendTerms(make([]term, 0, maxTraitTerms))
	after := changed.appendTerms(make([]term, 0, maxTraitTerms))
	for _, t := range before {
		if !slices.Contains(after, t) {
			p.remove(t, e)
		}
	}
	for _, t := range after {
		if !slices.Contains(before, t) {
			p.add(t, e)
		}
	}
}

// changeProperties posts the difference between the room's properties and new ones.
func (p *postings) changeProperties(e *entry, changed codec.Properties) {
	for key, value := range e.properties {
		if changed[key] != value {
			p.removeProperty(e, key, value)
		}
	}
	for key, value := range changed {
		if e.properties[key] != value {
			p.addProperty(e, key, value)
		}
	}
}

// addProperty posts the key, for searches that want it absent, and the value. While only one room has a
// key, the key finds that room and its value is not posted, which halves what such a property costs.
func (p *postings) addProperty(e *entry, key, value string) {
	if value == "" {
		return
	}
	if first := p.onlyRoomWith(keyTerm(key)); first != nil {
		p.add(valueTerm(key, first.properties[key]), first)
	}
	if p.has(keyTerm(key)) {
		p.add(valueTerm(key, value), e)
	}
	p.add(keyTerm(key), e)
}

func (p *postings) removeProperty(e *entry, key, value string) {
	if value == "" {
		return
	}
	p.remove(keyTerm(key), e)
	if p.has(keyTerm(key)) {
		p.remove(valueTerm(key, value), e)
	}
	if last := p.onlyRoomWith(keyTerm(key)); last != nil {
		p.remove(valueTerm(key, last.properties[key]), last)
	}
}

// ofProperty returns the rooms in which the key has the value.
func (p *postings) ofProperty(key, value string) posting {
	if only := p.onlyRoomWith(keyTerm(key)); only != nil && only.properties[key] == value {
		return postingOf(only)
	}
	return p.of(valueTerm(key, value))
}
