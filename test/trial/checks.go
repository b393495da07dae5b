//go:build linux

package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"
)

// check returns what is wrong with one member's ledger.
type check func(*ledger) error

// inspect applies the checks to each member, and returns the first failure and how many members failed.
func inspect(members []*ledger, checks ...check) error {
	var failures []error
	for _, member := range members {
		for _, check := range checks {
			if err := check(member); err != nil {
				failures = append(failures, err)
				break
			}
		}
	}
	if len(failures) == 0 {
		return nil
	}
	return fmt.Errorf("%d of %d members, such as: %w", len(failures), len(members), failures[0])
}

func (l *ledger) must(holds bool, format string, args ...any) error {
	if holds {
		return nil
	}
	return l.errorf(format, args...)
}

func isSynced(l *ledger) error {
	return l.must(l.synced, "is not in the room (closed: %q)", l.closed)
}

func hasStopped(l *ledger) error { return l.must(l.stopped, "has not stopped playing") }

func wasShutDown(l *ledger) error {
	return cmp.Or(l.must(l.draining, "was not told of the drain"),
		l.must(l.closed == "shutdown", "was closed with %q", l.closed), l.mishap)
}

// knows wants each of the others in the roster, never seen gone, and seen away only before a reclaim. It also
// wants no trouble of the member's own.
func knows(others []*ledger) check {
	return func(l *ledger) error {
		for _, other := range others {
			switch p := l.peers[other.self]; {
			case other == l:
			case p == nil:
				return l.errorf("never saw %s join", other.name)
			case p.wasAway && !other.reclaimed || p.left != "":
				return l.errorf("lost %s (away: %t, left: %q)", other.name, p.wasAway, p.left)
			}
		}
		return cmp.Or(l.mishap, l.must(l.closed == "", "was closed with %q", l.closed))
	}
}

// hasMessagesOf wants every message that a sender sent after it saw the member join, once and in order.
func hasMessagesOf(senders []*ledger) check {
	return func(l *ledger) error {
		for _, sender := range senders {
			switch from, to := l.peers[sender.self], sender.peers[l.self]; {
			case sender == l:
			case from == nil || to == nil || from.last == 0 || from.startsOver:
				return l.errorf("has no message from %s", sender.name)
			case from.first > to.owed || from.last != sender.sent:
				return l.errorf("has messages %d to %d from %s, and should have %d to %d", from.first, from.last, sender.name, to.owed, sender.sent)
			}
		}
		return l.messageFault
	}
}

func hasBulkOf(sender *ledger) check {
	return func(l *ledger) error {
		if from := l.peers[sender.self]; l != sender && (from == nil || from.bulks != 1) {
			return l.errorf("does not have the large message exactly once")
		}
		return l.messageFault
	}
}

// hasStateOf wants exactly the entries that the owners hold, with the values that they last wrote.
func hasStateOf(owners []*ledger) check {
	return func(l *ledger) error {
		entries := 0
		for _, owner := range owners {
			if _, wrote := owner.state[entryID{owner.self, positionKey}]; !wrote {
				return owner.errorf("has written no position")
			}
			for id, want := range owner.state {
				if want.owner != owner.self {
					continue
				}
				entries++
				if err := hasEntry(id, want)(l); err != nil {
					return err
				}
			}
		}
		return cmp.Or(l.stateFault, l.must(len(l.state) == entries, "has %d state entries, and not %d", len(l.state), entries))
	}
}

func hasEntry(id entryID, want entry) check {
	return func(l *ledger) error {
		if got := l.state[id]; got.owner != want.owner || !bytes.Equal(got.value, want.value) {
			return l.errorf("has entry %v as %q of member %d, and not %q of member %d", id, got.value, got.owner, want.value, want.owner)
		}
		return nil
	}
}

// sawHosts wants these hosts in turn, from whichever was the host when the member joined.
func sawHosts(hosts ...uint32) check {
	return func(l *ledger) error {
		missed := len(hosts) - len(l.hosts)
		return l.must(len(l.hosts) > 0 && missed >= 0 && slices.Equal(l.hosts, hosts[missed:]), "saw the hosts %v, and not %v", l.hosts, hosts)
	}
}

func sawLeave(gone *ledger, reason string) check {
	return func(l *ledger) error {
		p := l.peers[gone.self]
		return l.must(p != nil && p.left == reason, "did not see %s leave with %s", gone.name, reason)
	}
}

func sawAway(silent *ledger) check {
	return func(l *ledger) error {
		p := l.peers[silent.self]
		return l.must(p != nil && p.wasAway, "did not see %s go away", silent.name)
	}
}

func hasReclaimed(killed *ledger) check {
	return func(l *ledger) error {
		_, hasPosition := l.state[entryID{killed.self, positionKey}]
		return cmp.Or(l.must(l.reclaimed && l.self == killed.self, "does not have the seat of member %d", killed.self),
			l.must(hasPosition, "was not sent its own position"))
	}
}

// wasClosedByRestart is for a client that cannot carry on. What it got until then must have been in order.
func wasClosedByRestart(l *ledger) error {
	return cmp.Or(l.must(l.closed == "shutdown", "was closed with %q", l.closed),
		l.must(l.received > 0, "got no message"), l.messageFault, l.stateFault)
}

// hasHeardSince wants from each of the others a position that was written after that time.
func hasHeardSince(others []*ledger, since time.Time) check {
	return func(l *ledger) error {
		for _, other := range others {
			if p := l.peers[other.self]; other != l && (p == nil || p.position.at < since.UnixMicro()) {
				return l.errorf("has no new position of %s", other.name)
			}
		}
		return nil
	}
}

// isBehind shows that a member really has stopped reading.
func isBehind(senders []*ledger) check {
	return func(l *ledger) error { return l.must(hasMessagesOf(senders)(l) != nil, "has read everything") }
}

func checkLatency(undisturbed, disturbed *histogram) error {
	before, after := undisturbed.quantile(0.99), disturbed.quantile(0.99)
	switch {
	case undisturbed.total() == 0 || disturbed.total() == 0:
		return errors.New("no state was received")
	case max(before, after) >= time.Duration(len(disturbed)-1)*time.Millisecond:
		return errors.New("it is too long to measure")
	case after > before+2*tick:
		return fmt.Errorf("it grew by %v", after-before)
	}
	return nil
}
