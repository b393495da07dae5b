package room

import (
	"maps"
	"slices"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/internal/recording"
)

// Record gives the tap the members, and from then on what they send, as they sent it.
func (plumbing) Record(r *Room, now time.Duration, tap *recording.Tap) {
	r.taps = append(slices.DeleteFunc(r.taps, (*recording.Tap).Ended), tap)
	for _, m := range r.members {
		if m.seated {
			tap.Add(now, m.described(recording.Present))
		}
	}
	if r.host != 0 {
		tap.Add(now, recording.Event{Type: recording.Host, Member: r.host})
	}
}

// EndRecordings tells the taps why the room closes.
func (plumbing) EndRecordings(r *Room, now time.Duration, reason codec.Reason) {
	r.record(now, recording.Event{Type: recording.End, Reason: reason})
}

func (r *Room) isRecorded() bool { return len(r.taps) > 0 }

func (r *Room) record(at time.Duration, event recording.Event) {
	r.taps = slices.DeleteFunc(r.taps, func(tap *recording.Tap) bool { return !tap.Add(at, event) })
}

func (m *Member) described(as recording.Type) recording.Event {
	p := &m.profile
	return recording.Event{Type: as, Member: m.id, Name: p.Name, User: p.User, Properties: p.Properties, Groups: m.groups}
}

// recordRequest follows one that the room has carried out.
func (r *Room) recordRequest(now time.Duration, m *Member, request *codec.Control) {
	event := recording.Event{Type: recording.Type(request.Op), Member: m.id}
	switch request.Op {
	case codec.OpSetRoom, codec.OpSetMember:
		event.Other, event.Properties = request.Member, maps.Clone(request.Properties)
	case codec.OpSubscribe, codec.OpUnsubscribe:
		event.Groups = request.Groups
	case codec.OpDeleteState, codec.OpGiveState, codec.OpClaimState:
		event.Origin, event.Key, event.Other = request.Origin, request.Key, request.Member
	case codec.OpDeleteStates:
		for name := range slices.Chunk(request.Entries, 2) {
			r.record(now, recording.Event{Type: recording.DeleteState, Member: m.id, Origin: codec.MemberID(name[0]), Key: name[1]})
		}
		return
	default:
		return
	}
	r.record(now, event)
}
