package loadtest

import (
	"encoding/binary"
	"math/bits"
	"time"
)

// A payload is a masked stamp of 8 bytes, then noise that follows from the stamp and a key. So it does not
// compress, and a receiver can check every byte.
const (
	stampSize  = 8
	minPayload = stampSize + 4

	slotBits     = 10
	sequenceBits = 24
	timeBits     = 29 // microseconds: nine minutes, which is longer than a relay holds anything
	timeMask     = 1<<timeBits - 1
)

// stamp says which message a payload is.
type stamp uint64

func newStamp(slot int, sequence uint32, sent time.Duration, measured bool) stamp {
	s := stamp(slot) | stamp(sequence)<<slotBits | stamp(sent/time.Microsecond&timeMask)<<(slotBits+sequenceBits)
	if measured {
		s |= 1 << 63
	}
	return s
}

// slot is the sender's place in its room.
func (s stamp) slot() int        { return int(s & (1<<slotBits - 1)) }
func (s stamp) sequence() uint32 { return uint32(s >> slotBits & (1<<sequenceBits - 1)) }
func (s stamp) measured() bool   { return s>>63 != 0 }

func (s stamp) ageMicros(nowMicros uint64) uint64 {
	return (nowMicros - uint64(s)>>(slotBits+sequenceBits)) & timeMask
}

// noiseStep and mix are the wyrand generator.
const noiseStep = 0xa0761d6478bd642f

func mix(x uint64) uint64 {
	high, low := bits.Mul64(x, x^0xe7037ed1a0b428db)
	return high ^ low
}

func stampMask(payload []byte) uint64 {
	return mix(uint64(binary.LittleEndian.Uint32(payload[stampSize:])) + noiseStep)
}

func fillPayload(payload []byte, s stamp, key uint64) {
	state, noise := mix(uint64(s)^key), payload[stampSize:]
	for ; len(noise) >= 8; noise = noise[8:] {
		state += noiseStep
		binary.LittleEndian.PutUint64(noise, mix(state))
	}
	for i := range noise {
		noise[i] = byte(mix(state+noiseStep) >> (8 * i))
	}
	binary.LittleEndian.PutUint64(payload, uint64(s)^stampMask(payload))
}

// checkPayload needs at least minPayload bytes.
func checkPayload(payload []byte, key uint64) (s stamp, intact bool) {
	s = stamp(binary.LittleEndian.Uint64(payload) ^ stampMask(payload))
	state, noise, wrong := mix(uint64(s)^key), payload[stampSize:], uint64(0)
	for ; len(noise) >= 8; noise = noise[8:] {
		state += noiseStep
		wrong |= binary.LittleEndian.Uint64(noise) ^ mix(state)
	}
	for i, b := range noise {
		wrong |= uint64(b ^ byte(mix(state+noiseStep)>>(8*i)))
	}
	return s, wrong == 0
}
