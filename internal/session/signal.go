package session

import (
	"encoding/binary"
	"math"
	"strings"
	"time"

	"github.com/tickrelay/tickrelay/codec"
)

const (
	// PingTokenSize is the part of a ping that the pong repeats. The rest is padding.
	PingTokenSize = 4
	maxReason     = 64
	maxDetail     = 512
)

// Pong answers a ping.
type Pong struct {
	Token    uint32
	Held     time.Duration // from the ping's arrival to the pong's departure
	RoomTime time.Duration // since the room's tick 0, at the pong's departure; 0 outside a room
}

// Append encodes the pong, padded to size.
func (p Pong) Append(dst []byte, size int) []byte {
	end := len(dst) + min(size, MaxEntry)
	dst = binary.LittleEndian.AppendUint32(dst, p.Token)
	dst = binary.AppendUvarint(dst, uint64(max(0, p.Held.Microseconds())))
	dst = binary.AppendUvarint(dst, uint64(p.RoomTime.Microseconds()))
	return append(dst, make([]byte, max(0, end-len(dst)))...)
}

// ParsePong decodes the payload of a pong.
func ParsePong(b []byte) (Pong, error) {
	if len(b) < PingTokenSize {
		return Pong{}, errMalformed
	}
	const limit = math.MaxInt64 / 4000
	held, rest, ok1 := cutUvarint(b[PingTokenSize:], limit)
	roomTime, _, ok2 := cutUvarint(rest, limit)
	if !ok1 || !ok2 {
		return Pong{}, errMalformed
	}
	return Pong{binary.LittleEndian.Uint32(b), time.Duration(held) * time.Microsecond, time.Duration(roomTime) * time.Microsecond}, nil
}

// Clip returns the error with its texts cut to what a close signal holds.
func Clip(e *codec.Error) *codec.Error {
	clip := func(s string, size int) string { return strings.ToValidUTF8(s[:min(len(s), size)], "") }
	return &codec.Error{Reason: codec.Reason(clip(string(e.Reason), maxReason)), Detail: clip(e.Detail, maxDetail)}
}

// AppendClose encodes the payload of a close signal.
func AppendClose(dst []byte, e *codec.Error) []byte {
	e = Clip(e)
	return append(append(append(dst, byte(len(e.Reason))), e.Reason...), e.Detail...)
}

// ParseClose decodes the payload of a close signal.
func ParseClose(b []byte) *codec.Error {
	if len(b) == 0 || b[0] == 0 || int(b[0]) >= len(b) {
		return &codec.Error{Reason: codec.ProtocolError}
	}
	return Clip(&codec.Error{Reason: codec.Reason(b[1 : 1+int(b[0])]), Detail: string(b[1+int(b[0]):])})
}
