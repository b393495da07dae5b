package websock

import (
	"encoding/binary"
	"fmt"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/coder/websocket"
)

type opcode uint8

const (
	opContinuation opcode = 0x0
	opText         opcode = 0x1
	opBinary       opcode = 0x2
	opClose        opcode = 0x8
	opPing         opcode = 0x9
	opPong         opcode = 0xa
)

func (op opcode) isControl() bool { return op >= opClose }

// The layout of a frame: RFC 6455, section 5.2.
const (
	// The first byte.
	finalBit     = 0x80
	reservedBit1 = 0x40
	reservedBit2 = 0x20
	reservedBit3 = 0x10
	opcodeBits   = 0x0f

	// The second byte, whose two highest lengths say that the real one follows.
	maskedBit  = 0x80
	lengthBits = 0x7f
	length16   = 126
	length64   = 127

	minHeader  = 2
	keySize    = 4
	maxHeader  = minHeader + 8 + keySize
	maxControl = 125
	statusSize = 2
)

// whole returns the first byte of a frame that is not fragmented.
func whole(op opcode) byte { return finalBit | byte(op) }

// appendHeader begins a frame of the server's, which has no mask.
func appendHeader(dst []byte, first byte, length int) []byte {
	switch {
	case length < length16:
		return append(dst, first, byte(length))
	case length <= math.MaxUint16:
		return binary.BigEndian.AppendUint16(append(dst, first, length16), uint16(length))
	}
	return binary.BigEndian.AppendUint64(append(dst, first, length64), uint64(length))
}

// closePayload cuts the text to what fits.
func closePayload(status Status, text string) []byte {
	if status == NoStatus {
		return nil
	}
	text = strings.ToValidUTF8(text[:min(len(text), maxControl-statusSize)], "")
	return append(binary.BigEndian.AppendUint16(nil, uint16(status)), text...)
}

func parseClose(payload []byte) (Status, *violation) {
	const invalid = "received invalid close payload: "
	if len(payload) == 0 {
		return NoStatus, nil
	}
	if len(payload) < statusSize {
		return Cut, violated(invalid+"close payload %q too small, cannot even contain the 2 byte status code", payload)
	}
	status := Status(binary.BigEndian.Uint16(payload))
	if !status.mayBeSent() {
		return Cut, violated(invalid+"invalid status code %v", websocket.StatusCode(status))
	}
	if !utf8.Valid(payload[statusSize:]) {
		return Cut, &violation{InvalidText, invalid + "the reason is not UTF-8"}
	}
	return status, nil
}

// violation is the close frame for a peer that breaks the rules of framing.
type violation struct {
	status Status
	text   string
}

// unreadable is for bytes that are no client's frame at all. They count as the end of the stream.
var unreadable = &violation{status: Cut}

func violated(format string, args ...any) *violation {
	return &violation{ProtocolError, fmt.Sprintf(format, args...)}
}
