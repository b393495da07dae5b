package crosstest

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/netsim"
	"github.com/tickrelay/tickrelay/relay"
)

var badLink = netsim.Conditions{Loss: 0.2, Reorder: 0.1, Duplicate: 0.1, Delay: 10 * time.Millisecond, Jitter: 5 * time.Millisecond}

func noise(seed, size int) string {
	bytes := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)}).Read(bytes)
	return base64.StdEncoding.EncodeToString(bytes)
}

// payload is message n of a member. Some take several fragments.
func payload(member, n int) string {
	width := 10
	if n%25 == 7 {
		width = 3000
	}
	return data("%04d %*d", n, width, member)
}

// checkMode compares what arrived with the promise of the mode.
func checkMode(mode codec.Mode, sent, got []string) error {
	order := make([]int, len(got))
	for i, message := range got {
		if order[i] = slices.Index(sent, message); order[i] < 0 {
			return fmt.Errorf("%.40s was never sent", message)
		}
	}
	switch {
	case len(slices.Compact(slices.Sorted(slices.Values(order)))) != len(order):
		return fmt.Errorf("duplicates in %v", order)
	case mode.IsReliable() && len(got) != len(sent), len(got) == 0:
		return fmt.Errorf("%d of %d arrived", len(got), len(sent))
	case (mode == codec.Sequenced || mode == codec.Ordered) && !slices.IsSorted(order):
		return fmt.Errorf("out of order: %v", order)
	}
	return nil
}

func TestMixedRoomOnABadLink(t *testing.T) {
	mixedRoom(t, append([]kind{goKind}, kinds(t)...), 1<<20)
}

// mixedRoom has one client of each kind play in one room. Each sends one message of bulk bytes among the rest.
func mixedRoom(t *testing.T, all []kind, bulk int) {
	const rounds, bulkChannel = 150, 9
	v := startVenue(t, all[0], relay.Config{})
	var members []*puppet
	var cuts []func()
	arrive := func(k kind) *puppet {
		address, cut := v.disturbed(t, k, badLink, uint64(len(cuts)))
		cuts = append(cuts, cut)
		return enter(t, k, address, k.name, "mixed")
	}
	for _, k := range all {
		members = append(members, arrive(k))
	}
	eachPair := func(check func(receiver *puppet, sender int)) {
		for i, receiver := range members {
			for j := range members {
				if i != j {
					check(receiver, j+1)
				}
			}
		}
	}
	eachPair(func(receiver *puppet, sender int) { receiver.wait("member_joined %d %s", sender, all[sender-1].name) })

	for n := range rounds {
		for i, p := range members {
			for mode := codec.Unreliable; mode <= codec.Ordered; mode++ {
				p.must("send %d %d %s", mode, mode, payload(i+1, n))
			}
			p.must("state 5 %s", data("%04d", n))
			switch n {
			case rounds / 3:
				p.must("send %d %d %s", codec.Ordered, bulkChannel, noise(i+1, bulk))
			case rounds / 2:
				cuts[i]()
				p.must("move")
			}
		}
		time.Sleep(20 * time.Millisecond) // the game's frame
	}

	eachPair(func(receiver *puppet, sender int) {
		receiver.wait("message %d %d %d %s", sender, codec.Ordered, bulkChannel, noise(sender, bulk))
		receiver.wait("state %d 5 %d %s", sender, sender, data("%04d", rounds-1))
		var sent, values []string
		for n := range rounds {
			sent, values = append(sent, payload(sender, n)), append(values, data("%04d", n))
		}
		for mode := codec.Unreliable; mode <= codec.Ordered; mode++ {
			got := func() []string { return receiver.events("message %d %d %d", sender, mode, mode) }
			receiver.until(mode.String(), func() bool { return !mode.IsReliable() || len(got()) >= rounds })
			if err := checkMode(mode, sent, got()); err != nil {
				t.Errorf("%s from member %d, %v: %v", receiver.name, sender, mode, err)
			}
		}
		if err := checkMode(codec.Sequenced, values, receiver.events("state %d 5 %d", sender, sender)); err != nil {
			t.Errorf("%s from member %d, state: %v", receiver.name, sender, err)
		}
		if gone := receiver.events("member_left"); gone != nil {
			t.Errorf("%s noticed a change of address: %v", receiver.name, gone)
		}
	})
	for i, p := range members {
		r := p.readings()
		missedLoss := r.resends == 0 && !all[i].overWebSocket
		if missedLoss || r.bytesSent < int64(bulk) {
			t.Errorf("%s: the link lost nothing: %+v", p.name, r)
		}
	}

	for _, k := range all {
		late := arrive(k)
		log := late.events("")
		for id := 1; id <= len(members); id++ {
			if !slices.Contains(log[:slices.Index(log, "synced")], fmt.Sprintf("state %d 5 %d %s", id, id, data("%04d", rounds-1))) {
				t.Errorf("a late %s lacks the state of member %d when synced: %v", k.name, id, log)
			}
		}
		late.ask("ok", "leave")
	}

	// Each member hands the room to the next, and the last back to the first, which then leaves.
	for i, host := range members {
		next := (i+1)%len(members) + 1
		host.ask("ok", "set_host %d", next)
		for _, p := range members {
			p.wait("host_changed %d", next)
		}
	}
	members[0].ask("ok", "leave")
	for _, p := range members[1:] {
		p.wait("removed 1 5 0")
		p.wait("member_left 1 left")
		p.wait("host_changed 2")
	}
}
