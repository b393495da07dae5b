package websock

import (
	"encoding/binary"
	"math"
	"math/bits"
)

// piece is a part of a binary message, the beginning of a text message, or a whole control frame.
// The zero value is nothing.
type piece struct {
	op   opcode
	data []byte
	last bool // of a binary message
}

// decoder takes a client's frames from a stream that may be split anywhere.
type decoder struct {
	header     [maxHeader]byte
	headerSize uint8 // how much of the next frame's has come

	inPayload bool
	final     bool
	frame     opcode
	message   opcode // that of an unfinished message, or opContinuation if there is none
	key       uint32 // its low byte masks the next byte
	remaining uint64
	control   []byte // the beginning of a control frame's payload, if that was split
}

// next consumes some of input, which it unmasks in place and which the piece borrows.
// The decoder is of no use after a violation.
func (d *decoder) next(input []byte) (p piece, rest []byte, broken *violation) {
	if !d.inPayload {
		input, broken = d.takeHeader(input)
		if broken != nil || !d.inPayload {
			return piece{}, input, broken
		}
		if d.frame == opText {
			p.op = opText
		}
	}
	size := min(uint64(min(len(input), MaxPart)), d.remaining)
	data, rest := input[:size:size], input[size:]
	d.key = unmask(data, d.key)
	d.remaining -= size
	d.inPayload = d.remaining > 0
	if d.frame.isControl() {
		return d.controlPiece(data), rest, nil
	}
	last := d.final && !d.inPayload
	if d.message == opBinary && (last || size > 0) {
		p = piece{opBinary, data, last}
	}
	if last {
		d.message = opContinuation
	}
	return p, rest, nil
}

func (d *decoder) controlPiece(data []byte) piece {
	if d.inPayload {
		d.control = append(d.control, data...)
		return piece{}
	}
	if d.control != nil {
		data = append(d.control, data...)
		d.control = nil
	}
	return piece{op: d.frame, data: data}
}

// takeHeader begins a frame if the input completes its header.
func (d *decoder) takeHeader(input []byte) (rest []byte, broken *violation) {
	had := int(d.headerSize)
	have := had + copy(d.header[had:], input)
	if have < minHeader || have < headerSize(d.header[1]) {
		d.headerSize = uint8(have)
		return nil, nil
	}
	size := headerSize(d.header[1])
	d.headerSize = 0
	return input[size-had:], d.beginFrame(d.header[:size])
}

func headerSize(second byte) int {
	size := minHeader
	switch second & lengthBits {
	case length16:
		size += 2
	case length64:
		size += 8
	}
	if second&maskedBit != 0 {
		size += keySize
	}
	return size
}

func payloadLength(header []byte) uint64 {
	switch length := header[1] & lengthBits; length {
	case length16:
		return uint64(binary.BigEndian.Uint16(header[minHeader:]))
	case length64:
		return binary.BigEndian.Uint64(header[minHeader:])
	default:
		return uint64(length)
	}
}

func (d *decoder) beginFrame(header []byte) *violation {
	d.remaining = payloadLength(header)
	if d.remaining > math.MaxInt64 {
		return unreadable
	}
	first := header[0]
	if first&(reservedBit1|reservedBit2|reservedBit3) != 0 {
		return violated("received header with unexpected rsv bits set: %v:%v:%v",
			first&reservedBit1 != 0, first&reservedBit2 != 0, first&reservedBit3 != 0)
	}
	if header[1]&maskedBit == 0 {
		return unreadable
	}
	d.final = first&finalBit != 0
	d.frame = opcode(first & opcodeBits)
	d.key = binary.LittleEndian.Uint32(header[len(header)-keySize:])
	if broken := d.checkFrame(); broken != nil {
		return broken
	}
	if d.frame == opText || d.frame == opBinary {
		d.message = d.frame
	}
	d.inPayload = true
	return nil
}

func (d *decoder) checkFrame() *violation {
	switch d.frame {
	case opText, opBinary:
		if d.message != opContinuation {
			return violated("received new data message without finishing the previous message")
		}
	case opContinuation:
		if d.message == opContinuation {
			return violated("received continuation frame without text or binary frame")
		}
	case opClose, opPing, opPong:
		if d.remaining > maxControl {
			return violated("received control frame payload with invalid length: %d", d.remaining)
		}
		if !d.final {
			return violated("received fragmented control frame")
		}
	default:
		return violated("received unknown opcode opcode(%d)", d.frame)
	}
	return nil
}

// unmask returns the key for the bytes that follow.
func unmask(data []byte, key uint32) uint32 {
	wide := uint64(key)<<32 | uint64(key)
	for ; len(data) >= 8; data = data[8:] {
		binary.LittleEndian.PutUint64(data, binary.LittleEndian.Uint64(data)^wide)
	}
	for i := range data {
		data[i] ^= byte(key)
		key = bits.RotateLeft32(key, -8)
	}
	return key
}
