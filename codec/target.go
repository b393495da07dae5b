package codec

import (
	"encoding/binary"
	"math"
)

// MemberID names a member of a room. IDs count up from 1 and are never reused; 0 is the relay itself.
type MemberID uint32

// Group names an interest group. Every member is in group 0.
type Group uint16

const (
	maxMemberID      = math.MaxInt32
	maxTargetMembers = 256 // keeps the list within one datagram
)

// Audience is the kind of a [Target].
type Audience uint8

// The audiences. The sender is left out of Others, AllExcept and InGroup.
const (
	Others Audience = iota
	Everyone
	Host
	InGroup
	Listed
	AllExcept
)

// Target says who receives a message. The zero value is the other members of the room.
type Target struct {
	Audience Audience
	Group    Group      // only with InGroup
	Members  []MemberID // only with Listed or AllExcept; at most 256
}

func (t Target) append(dst []byte, urgent bool) []byte {
	code := byte(t.Audience) << 1
	if urgent {
		code |= 1
	}
	dst = append(dst, code)
	switch t.Audience {
	case InGroup:
		dst = binary.AppendUvarint(dst, uint64(t.Group))
	case Listed, AllExcept:
		dst = binary.AppendUvarint(dst, uint64(len(t.Members)))
		for _, id := range t.Members {
			dst = binary.AppendUvarint(dst, uint64(id))
		}
	}
	return dst
}

// parse reuses the memory of t.Members.
func (t *Target) parse(r *reader) (urgent bool) {
	code := r.uvarint(uint64(AllExcept)<<1 | 1)
	*t = Target{Audience: Audience(code >> 1), Members: t.Members[:0]}
	switch t.Audience {
	case InGroup:
		t.Group = Group(r.uvarint(math.MaxUint16))
	case Listed, AllExcept:
		for range r.uvarint(maxTargetMembers) {
			t.Members = append(t.Members, MemberID(r.uvarint(maxMemberID)))
		}
	}
	return code&1 != 0
}
