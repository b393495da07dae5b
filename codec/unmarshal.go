package codec

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/vmihailenco/msgpack/v5"
)

const (
	maxDepth = 32
	// maxValues bounds what decoding allocates: a one-byte value can stand for a large struct.
	maxValues = 1 << 16
)

var errTruncated = errors.New("a length exceeds the bytes that are left")

// Unmarshal decodes one MessagePack value that may be hostile. Before it allocates, it checks every
// length against the bytes present, and refuses trailing bytes, nesting deeper than 32 and more than
// 65,536 values. It never panics, and v keeps no reference to b.
func Unmarshal(b []byte, v any) (err error) {
	values := maxValues
	if large, ok := v.(interface{ MaxValues() int }); ok { // a room's snapshot
		values = large.MaxValues()
	}
	rest, err := skipValue(b, maxDepth, &values)
	if err != nil {
		return fmt.Errorf("bad MessagePack: %w", err)
	}
	if len(rest) > 0 {
		return fmt.Errorf("bad MessagePack: %d bytes follow the value", len(rest))
	}
	defer func() {
		// The library panics on some well-formed input, such as nil for a time.Time.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("bad MessagePack: %v", cause)
		}
	}()
	// Not a pooled decoder: it would keep the largest buffer that a peer ever made it allocate.
	return msgpack.NewDecoder(bytes.NewReader(b)).Decode(v)
}

// shape describes what follows a type byte from 0xc0 to 0xdf.
type shape struct {
	lengthBytes uint8 // of a big-endian count
	fixedBytes  uint8 // that follow whatever the count is
	children    uint8 // values per count; 0 if the count is of bytes
}

var shapes = [32]shape{
	0x04: {1, 0, 0}, 0x05: {2, 0, 0}, 0x06: {4, 0, 0}, // bin
	0x07: {1, 1, 0}, 0x08: {2, 1, 0}, 0x09: {4, 1, 0}, // ext
	0x0a: {0, 4, 0}, 0x0b: {0, 8, 0}, // float
	0x0c: {0, 1, 0}, 0x0d: {0, 2, 0}, 0x0e: {0, 4, 0}, 0x0f: {0, 8, 0}, // uint
	0x10: {0, 1, 0}, 0x11: {0, 2, 0}, 0x12: {0, 4, 0}, 0x13: {0, 8, 0}, // int
	0x14: {0, 2, 0}, 0x15: {0, 3, 0}, 0x16: {0, 5, 0}, 0x17: {0, 9, 0}, 0x18: {0, 17, 0}, // fixext
	0x19: {1, 0, 0}, 0x1a: {2, 0, 0}, 0x1b: {4, 0, 0}, // str
	0x1c: {2, 0, 1}, 0x1d: {4, 0, 1}, // array
	0x1e: {2, 0, 2}, 0x1f: {4, 0, 2}, // map
}

func skipValue(b []byte, depth int, values *int) (rest []byte, err error) {
	if *values--; *values < 0 || depth < 0 {
		return nil, errors.New("too many or too deeply nested values")
	}
	if len(b) == 0 {
		return nil, errTruncated
	}
	var s shape
	var count uint64
	code, b := b[0], b[1:]
	switch {
	case code < 0x80 || code >= 0xe0:
	case code < 0x90:
		s.children, count = 2, uint64(code&0x0f)
	case code < 0xa0:
		s.children, count = 1, uint64(code&0x0f)
	case code < 0xc0:
		count = uint64(code & 0x1f)
	default:
		s = shapes[code-0xc0]
	}
	if len(b) < int(s.lengthBytes+s.fixedBytes) {
		return nil, errTruncated
	}
	for _, digit := range b[:s.lengthBytes] {
		count = count<<8 | uint64(digit)
	}
	if b = b[s.lengthBytes+s.fixedBytes:]; count > uint64(len(b)) {
		return nil, errTruncated
	}
	if s.children == 0 {
		return b[count:], nil
	}
	for range count * uint64(s.children) {
		if b, err = skipValue(b, depth-1, values); err != nil {
			return nil, err
		}
	}
	return b, nil
}
