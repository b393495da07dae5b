// Package codec turns messages, state and control messages into bytes, and holds the vocabulary
// that the relay and its clients share: modes, targets and reasons. It does no I/O.
//
// A game needs [Message], [Mode], [Target], [MemberID], [Group], [StateID], [StateOptions], [Properties],
// [RoomOptions], [RoomInfo], [JoinMode], [Reason] and [Error], and perhaps [Marshal] and [Unmarshal]. The
// rest is the wire format, which docs/protocol.md specifies.
package codec

import "fmt"

// Mode is the promise under which a message travels. State is not a message, and has calls of its own.
type Mode uint8

// The modes of a message.
const (
	Unreliable Mode = iota // at most once
	Sequenced              // at most once, and never after a newer one from its sender on its channel
	Reliable               // exactly once, in any order
	Ordered                // exactly once, in its sender's order on its channel
)

var modeNames = [...]string{"unreliable", "sequenced", "reliable", "ordered"}

// ParseMode is the inverse of [Mode.String].
func ParseMode(name string) (Mode, error) {
	for mode, known := range modeNames {
		if name == known {
			return Mode(mode), nil
		}
	}
	return 0, fmt.Errorf("unknown mode %q (use unreliable, sequenced, reliable or ordered)", name)
}

func (m Mode) String() string {
	if m > Ordered {
		return fmt.Sprintf("mode(%d)", uint8(m))
	}
	return modeNames[m]
}

// IsReliable reports whether a message of this mode is never dropped.
func (m Mode) IsReliable() bool { return m >= Reliable }

// Kind says what the body of a frame holds.
type Kind uint8

// The kinds of frame that carry a [Run].
const (
	KindControl  Kind = 1 // one control message
	KindState    Kind = 2 // state entries
	KindMessages Kind = 3 // unreliable or reliable messages
	KindInOrder  Kind = 4 // sequenced or ordered messages
	KindCredit   Kind = 5 // flow-control credit
)

// Kind returns the kind of frame that carries messages of this mode.
func (m Mode) Kind() Kind { return KindMessages + Kind(m&1) }

// Mode returns the mode of the messages in a frame of this kind.
func (k Kind) Mode(reliable bool) Mode {
	if reliable {
		return Reliable + Mode(k-KindMessages)
	}
	return Mode(k - KindMessages)
}
