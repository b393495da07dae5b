//go:build linux

package main

import (
	"bytes"
	"fmt"
	"strconv"
	"sync"
)

// The kinds of member.
const goBots, cClient, releasedClient, browser = "the Go bots", "the C client", "the released client", "the browser"

var kinds = []string{goBots, cClient, releasedClient, browser}

type entryID struct{ origin, key uint32 }

type entry struct {
	owner uint32
	value []byte
}

// peer is what one member knows of another.
type peer struct {
	first, last int64 // the numbers of the messages that came from it
	owed        int64 // the first number that was sent to it after it was seen to join, or to come back
	bulks       int
	position    position
	wasAway     bool
	startsOver  bool   // its new process will count from 1, after any last messages of the old one
	left        string // the reason
}

// ledger is what one member has seen and done. Checks hold the locks of all the ledgers that they read.
type ledger struct {
	name, kind string

	mu                        sync.Mutex
	self                      uint32
	hosts                     []uint32 // in turn
	synced, stopped, draining bool
	reclaimed                 bool   // its seat is that of a process that was killed
	closed                    string // the reason
	sent, received            int64
	peers                     map[uint32]*peer
	state                     map[entryID]entry
	latency                   timeline
	// The first broken promise about messages, about state, and of any other sort.
	messageFault, stateFault, mishap error
}

func newLedger(name, kind string) *ledger {
	return &ledger{name: name, kind: kind, peers: map[uint32]*peer{}, state: map[entryID]entry{}, latency: timeline{}}
}

func (l *ledger) record(events ...event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range events {
		l.apply(&events[i])
	}
}

func (l *ledger) apply(e *event) {
	switch e.kind {
	case "state":
		l.receiveState(e)
	case "message":
		l.receiveMessage(e)
	case "wrote":
		l.state[entryID{e.origin, e.key}] = entry{l.self, e.text}
	case "state_removed":
		delete(l.state, entryID{e.origin, e.key})
	case "sent":
		l.sent++
	case "stopped":
		l.stopped = true
	case "joined":
		if l.self != 0 {
			l.note(&l.mishap, "joined twice")
		}
		l.self, l.hosts = e.member, []uint32{e.origin}
		l.reclaimed = string(e.text) == rejoined
	case "synced":
		l.synced = true
	case "host_changed":
		l.hosts = append(l.hosts, e.origin)
	case "member_joined":
		if l.peers[e.member] != nil {
			l.note(&l.mishap, "saw member %d join twice", e.member)
		}
		l.peers[e.member] = &peer{owed: l.sent + 1}
	case "member_away":
		l.present(e, &l.mishap).wasAway = true
	case "member_back": // as a new process: nobody else may be away
		back := l.present(e, &l.mishap)
		back.startsOver, back.owed = true, l.sent+1
	case "member_left":
		l.present(e, &l.mishap).left = string(e.text)
	case "closed":
		l.closed = string(e.text)
	case "notice", "left", "refused":
		if e.kind == "notice" && string(e.text) == "draining" {
			l.draining = true
		} else if !l.draining || string(e.text) != "shutdown" {
			l.note(&l.mishap, "reported %s %.200q", e.kind, e.text)
		}
	}
}

func (l *ledger) note(fault *error, format string, args ...any) {
	if *fault == nil {
		*fault = l.errorf(format, args...)
	}
}

func (l *ledger) errorf(format string, args ...any) error {
	return fmt.Errorf("%s (member %d) %s", l.name, l.self, fmt.Sprintf(format, args...))
}

// present returns the member that e comes from, which must have joined and not left.
func (l *ledger) present(e *event, fault *error) *peer {
	from := l.peers[e.member]
	if from == nil || from.left != "" {
		l.note(fault, "got %s from member %d, who is not in the room", e.kind, e.member)
		return &peer{}
	}
	return from
}

func (l *ledger) receiveMessage(e *event) {
	from := l.present(e, &l.messageFault)
	if e.key == bulkChannel {
		if from.bulks++; !bytes.Equal(e.text, bulk()) {
			l.note(&l.messageFault, "got a damaged large message of %d bytes", len(e.text))
		}
		return
	}
	number, err := strconv.ParseInt(string(e.text), 10, 64)
	if from.startsOver && number == 1 {
		from.first, from.last, from.startsOver = 0, 0, false
	}
	if err != nil || from.last != 0 && number != from.last+1 {
		l.note(&l.messageFault, "got message %.40q after %d from member %d", e.text, from.last, e.member)
	}
	if from.first == 0 {
		from.first = number
	}
	from.last = number
	l.received++
}

func (l *ledger) receiveState(e *event) {
	l.state[entryID{e.origin, e.key}] = entry{e.member, e.text}
	if e.key != positionKey || e.member == l.self {
		return
	}
	from := l.present(e, &l.stateFault)
	next, ok := parsePosition(e.text)
	if !ok || next.count < from.position.count {
		l.note(&l.stateFault, "got position %.40q after %d from member %d", e.text, from.position.count, e.member)
		return
	}
	if from.position.count != 0 {
		l.latency.add(from.position, next, e.at)
	}
	from.position = next
}
